"""The run store, which keeps keyed runs and block state in memory, in SQLite or in PostgreSQL."""
