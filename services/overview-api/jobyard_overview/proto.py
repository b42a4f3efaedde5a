"""Writes the OpenAPI document: `python -m jobyard_overview.proto FOLDER`."""

import sys
from pathlib import Path

from jobyard.messages.proto import as_file
from jobyard_overview.openapi import document
from jobyard_overview.routes import ROUTES


def openapi_file() -> str:
    return as_file(document(ROUTES))


if __name__ == "__main__":
    Path(sys.argv[1], "openapi.json").write_text(openapi_file(), encoding="utf-8")
