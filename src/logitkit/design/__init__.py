"""The design matrix: dense, sparse and categorical storage behind a few products."""
