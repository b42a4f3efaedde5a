"""Finds the app that `MODULE:APP` names."""

import importlib
import sys
from pathlib import Path

from jobyard import App
from jobyard.errors import Invalid
from jobyard.names import unknown


def split_target(target: str) -> tuple[str, str]:
    module_name, _, attribute = target.partition(":")
    if not (attribute and all(part.isidentifier() for part in module_name.split("."))):
        raise Invalid(
            f'"{target}" is not MODULE:APP: for `app = App(...)` in shop/jobs.py, write shop.jobs:app'
        )
    return module_name, attribute


def load_app(target: str) -> App:
    """The module is looked for in the current folder first. An error in its code keeps its traceback."""
    module_name, attribute = split_target(target)
    sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if error.name and f"{module_name}.".startswith(f"{error.name}."):
            raise Invalid(
                f'there is no module "{module_name}" in {Path.cwd()} or on the Python path'
            ) from None
        raise
    app = getattr(module, attribute, None)
    if not isinstance(app, App):
        apps = [name for name, value in vars(module).items() if isinstance(value, App)]
        raise Invalid(f"in {module_name}: {unknown('App', attribute, apps)}")
    return app
