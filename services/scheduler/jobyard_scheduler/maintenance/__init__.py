"""Jobyard's own tasks, the small server that runs them, and the deletion of old records."""
