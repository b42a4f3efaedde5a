"""A Django project that uses Jobyard only through the setting TASKS."""
