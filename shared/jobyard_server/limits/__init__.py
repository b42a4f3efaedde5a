"""Pauses, limits and back-offs, as one mechanism: a gate has a key, and a counter for that key.

The scheduler claims by the gates, and the API explains by them. A new kind of limit goes into `kinds.py`.
"""
