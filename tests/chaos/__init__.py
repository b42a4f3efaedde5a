"""Seeded faults under mixed load, against real processes, and a checker of what came of them."""
