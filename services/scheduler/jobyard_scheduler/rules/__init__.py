"""The scheduler's decisions, as plain Python with no I/O."""
