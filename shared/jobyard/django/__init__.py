"""Middleware for handlers that use Django's ORM, and in `tasks`, a backend for `django.tasks`."""

from jobyard.django.connections import DatabaseConnections

__all__ = ["DatabaseConnections"]
