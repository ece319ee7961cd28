"""Translation of a fitted model to SQL, for DuckDB, SQLite and PostgreSQL. `query` is the start."""
