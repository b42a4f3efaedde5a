"""Keeps handlers that await other jobs from waiting for ever. None of it needs a turn, or changes a job."""
