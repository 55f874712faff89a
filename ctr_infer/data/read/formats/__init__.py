"""Each format of file, as a query that yields its rows."""
