"""Connections to PostgreSQL, and the named statements that use them."""
