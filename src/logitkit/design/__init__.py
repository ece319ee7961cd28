"""Storage of the columns, behind a few products."""
