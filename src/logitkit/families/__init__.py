"""The kinds of model: binary and multinomial, ordinal, and conditional."""
