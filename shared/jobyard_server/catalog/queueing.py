"""Which lane a new job goes into, and how being in a queue changes its defaults."""

import re
from typing import TypeVar

from msgspec import Raw, structs

from jobyard.errors import Invalid
from jobyard.messages.codec import decode
from jobyard.messages.fields import Label
from jobyard.messages.jobs import NewJob
from jobyard.messages.settings import RunSettings
from jobyard_server.catalog.catalog import Catalog
from jobyard_server.catalog.defined import Defined, Task

R = TypeVar("R", bound=RunSettings)


def assign_lane(catalog: Catalog, job: NewJob) -> None:
    """Fills in `queue` and `key` from the job's type. Raises `Invalid` for an unknown type too."""
    settings = catalog.type(job.type).settings
    if queue := job.queue or settings.queue:
        job.queue = catalog.queue(queue).name
        if job.key is None and settings.key_field:
            job.key = _key_in(job.args, settings.key_field)
    elif job.key is not None:
        raise Invalid(
            f"key: a key picks a lane of a queue, and neither the job nor its type {job.type} names one"
        )


def settings_in(catalog: Catalog, queue: str | None, defined: Defined[R], settings: R | None = None) -> R:
    """By default a job in a queue has one attempt, and is held after a loss if the queue blocks.

    `settings`, if they are not those in force, are the definition's without its overrides.
    """
    settings = settings or defined.settings
    if not queue or queue not in catalog.queues:
        return settings
    given = defined.given if settings is defined.settings else defined.defaults
    if isinstance(defined, Task):
        given = catalog.types[defined.type].given | given
    usual = {"attempts": 1, "on_lost": "hold" if catalog.queues[queue].settings.block_on_failure else "retry"}
    return structs.replace(settings, **{name: value for name, value in usual.items() if name not in given})


def _key_in(args: Raw, field: str) -> str | None:
    value = bytes(decode(args, dict[str, Raw]).get(field, b""))
    try:
        key: str = decode(b'"%b"' % value if re.fullmatch(rb"-?[0-9]+", value) else value, Label)
    except Invalid:
        raise Invalid(
            f"{field}: this argument is the job's key, so give a whole number or up to 256 characters"
        ) from None
    return key or None
