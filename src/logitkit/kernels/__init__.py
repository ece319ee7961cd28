"""Loops in C++, which are compiled at installation. `calls` is their only caller."""
