INSTALLED_APPS = ["newsroom"]
TASKS = {
    "default": {
        "BACKEND": "jobyard.django.tasks.Backend",
        "QUEUES": ["default", "mail"],
        "OPTIONS": {"tasks": {"newsroom.tasks.fail_twice": {"attempts": 2, "backoff": 0}}},
    }
}
