"""The formulas that every exporter must cover, on the rows of `export/conftest.py`."""

FORMULAS = [
    "y ~ 1",
    "y ~ x + z + g + flag + n",
    "y ~ 0 + g + x:h",
    "y ~ x * g + g * h + x:z + C(n) + C(flag)",
    "y ~ C(g, contr.sum) * x + C(h, contr.helmert) * C(n, contr.diff)",
    "y ~ C(n, contr.poly) + C(g, contr.treatment('c')) * C(h, contr.sum)",
    "y ~ log(z) + sqrt(z) + I(x / n) + I(n / 2) + scale(x) + I(g == 'b')",
    "y ~ C(n) + I(x * n) + C(floor(z / 4)) + clip(log(z), 0, 1)",
    "y ~ poly(x, 3) * h + poly(z, 2, raw=True)",
    "y ~ bs(x, df=5) + cr(z, df=4, constraints='center')",
    "y ~ bs(x, degree=2):poly(z, 2):flag + bs(n, knots=[2], degree=1):h",
    "y ~ ns(x, df=3) * g + rcs(z, 4)",
    "y ~ ns(x, knots=[0, 0, 0.5], lower_bound=-1, upper_bound=1)",
    "kind ~ x * h + g + cr(z, df=3, constraints='center')",
    "flag ~ x",
    "y ~ woe(x) + woe(g) + woe(z, special=[0]) + woe(n):h + woe(flag)",
    "kind ~ bins(x, 4) + bins(log(z), breaks=[1]):z",
]
