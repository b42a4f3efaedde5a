import os
import secrets

from psycopg.conninfo import conninfo_to_dict

# A job can join a transaction only in the database that holds Jobyard's schema.
_database = conninfo_to_dict(os.environ["SHOP_DATABASE_URL"])

DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": _database.pop("dbname"),
        "OPTIONS": _database | {"application_name": "shop"},
        "CONN_MAX_AGE": 600,
        "CONN_HEALTH_CHECKS": True,
    }
}
TASKS = {
    "default": {
        "BACKEND": "jobyard.django.tasks.Backend",
        # Both are optional: tasks share the app of shop/jobs.py, and join this database's transactions.
        "OPTIONS": {"app": "shop.jobs.app", "database": "default"},
    }
}
EMAIL_BACKEND = "django.core.mail.backends.console.EmailBackend"
INSTALLED_APPS = ["shop"]
ROOT_URLCONF = "shop.urls"
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
# The shop signs nothing that must outlive a process.
SECRET_KEY = secrets.token_hex(32)
