"""Jobyard's speed beside other job systems, what it costs, and how it bears large numbers."""
