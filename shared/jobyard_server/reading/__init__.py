"""Finds jobs and shapes them for readers: the HTTP API, and an app's own clients."""
