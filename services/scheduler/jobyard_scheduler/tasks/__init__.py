"""Tasks, which make runs on a schedule."""
