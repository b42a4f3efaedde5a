"""A small multi-tenant case-management application, whose background work runs on Jobyard."""

# Importing a module declares its tasks and job types.
from casework import (
    assistant,
    cases,
    exports,
    files,
    mail,
    search,
    tenants,
    usage,
    work_items,
    workflows,
    xml_store,
)
from casework.application import app

__all__ = [
    "app",
    "assistant",
    "cases",
    "exports",
    "files",
    "mail",
    "search",
    "tenants",
    "usage",
    "work_items",
    "workflows",
    "xml_store",
]
