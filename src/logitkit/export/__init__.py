"""A fitted model as SQL or as Python source, which give `predict`'s answers without logitkit."""
