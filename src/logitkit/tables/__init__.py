"""A paper's table of odds ratios: `columns` finds its numbers, `layout` sets them as cells, and
`markup` and `word` write those.
"""
