"""A fitted model as a query that gives `predict`'s answers inside a database."""

from logitkit.export.sql.query import to_sql

__all__ = ["to_sql"]
