"""Jobyard's own tasks, and the small server in each scheduler that runs them."""
