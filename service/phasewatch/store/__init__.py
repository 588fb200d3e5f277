"""The store: SQLite or PostgreSQL. Each function here runs inside the transaction it is given."""
