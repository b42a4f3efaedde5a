"""What runs a project's `django.tasks`: `jobyard executor jobyard.django.worker:app`."""

import os
from importlib import import_module

import django
from django.conf import settings
from django.tasks import task_backends
from django.utils.module_loading import autodiscover_modules

from jobyard.app import App
from jobyard.django.tasks import Backend
from jobyard.errors import Invalid


def _load() -> App:
    if not (settings.configured or os.environ.get("DJANGO_SETTINGS_MODULE")):
        raise Invalid("set DJANGO_SETTINGS_MODULE to your project's settings, as manage.py does")
    django.setup()
    backends = [backend.types for backend in task_backends.all() if isinstance(backend, Backend)]
    if len({types.app.name for types in backends}) != 1:
        raise Invalid(
            'TASKS needs "BACKEND": "jobyard.django.tasks.Backend", and the same app in all that have it'
        )
    autodiscover_modules("tasks")
    # The views, and so what they import, may define tasks too.
    modules = [
        getattr(settings, "ROOT_URLCONF", None),
        *(name for types in backends for name in types.options.modules),
    ]
    for name in filter(None, modules):
        import_module(name)
    for types in backends:
        types.declare_all()
    return backends[0].app


app = _load()
