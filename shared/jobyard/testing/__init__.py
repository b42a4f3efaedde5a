"""Test handlers and the code that enqueues them. With pytest, see also the fixture `jobyard_services`."""

from jobyard.testing.context import TestContext
from jobyard.testing.recording import Enqueued, recording

__all__ = ["Enqueued", "TestContext", "recording"]
