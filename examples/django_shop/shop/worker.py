"""What `jobyard executor` loads, as a web server loads wsgi.py. Models import only after the setup."""

import os

import django

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "shop.settings")
django.setup()

from shop.jobs import app  # noqa: E402

__all__ = ["app"]
