"""What the replicas of a service say to each other."""

from typing import Annotated

from msgspec import Meta, Struct

from jobyard.messages.fields import Count
from jobyard.names import Name


class Presence(Struct):
    id: Annotated[Name, Meta(description="Random, and new for each process")]
    group: Annotated[
        tuple[Count, Name], Meta(description="The generation of its queue group, and who began that")
    ]


class Owner(Struct):
    """A scheduler that reaches PostgreSQL, and the apps that it owns."""

    id: str
    apps: list[str]
    has_handed_over: list[str]
    """The apps that it has just given up."""
    is_leaving: bool
