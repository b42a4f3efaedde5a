"""Jobs that wait for other jobs to end."""
