"""Counts what jobs did, outside any turn: figures for types and tenants, and errors by cause."""
