"""Which job starts next, on which server, and what happens when that server is lost."""
