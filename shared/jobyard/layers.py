"""How the settings in force follow from Jobyard's defaults, the code's, and the admins' overrides."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from jobyard.durations import LONGEST, Duration
from jobyard.errors import Invalid
from jobyard.messages.codec import WrongValue, as_dict, convert
from jobyard.messages.settings import ALLOWED, Kind, RunSettings, Settings, TaskSettings, settings_class
from jobyard.names import unknown

S = TypeVar("S", bound=Settings)
Values = Mapping[str, Any]

SCHEDULES = ("every", "cron")


def checked(values: Values, kind: type[S]) -> S:
    """The values as settings. The error says what is allowed, with an example."""
    try:
        return convert(values, kind, "setting")
    except WrongValue as error:
        name = str(error).partition(": ")[0]
        raise Invalid(f"{name}: give {ALLOWED[name]}" if name in ALLOWED else str(error)) from None


def tidied(values: Values, kind: type[Settings]) -> dict[str, Any]:
    """One layer, checked on its own and spelled as it is stored. `None` and empty text leave a field out."""
    for name in values:
        if name not in kind.__struct_fields__:
            raise Invalid(unknown("setting", name, kind.__struct_fields__))
    given = {name: value for name, value in values.items() if value is not None and value != ""}
    spelled = as_dict(checked(given, kind))
    return {name: spelled[name] for name in given}


def declared_defaults(app: str, kind: Kind, name: str, values: Values) -> dict[str, Any]:
    """The layer that code gives. An error names the definition, since code declares many at once."""
    try:
        return tidied(values, settings_class(app, kind))
    except Invalid as error:
        raise Invalid(f"{kind} {name}: {error}") from None


def task_settings(
    name: str, of_type: Values, defaults: Values, overrides: Values, *, from_code: bool
) -> TaskSettings:
    """`of_type` is what the code and the admins have set on the task's type."""
    if any(field in overrides for field in SCHEDULES):
        defaults = {field: value for field, value in defaults.items() if field not in SCHEDULES}
    inherited = {field: value for field, value in of_type.items() if field in RunSettings.__struct_fields__}
    given = {**inherited, **defaults, **overrides}
    settings = checked(
        {"title": name, "attempts": 3, "suspend_after": 0 if from_code else 5} | given, TaskSettings
    )
    if settings.every is not None:
        settings.auto_pause = given.get("auto_pause", True)
        if "error_window" not in given:
            settings.error_window = Duration.parse(
                min(max(settings.error_window, 4 * settings.every), LONGEST)
            )
    return settings


def check_after(name: str, after_of: Callable[[str], str | None]) -> None:
    """Refuses a task that would, through others, run after itself."""
    chain = {name: None}
    following = after_of(name)
    while following and following not in chain:
        chain[following] = None
        following = after_of(following)
    if following == name:
        raise Invalid(
            f"after: these tasks would run in a circle: {' after '.join([*list(chain)[:10], name])}"
        )


def check_key_field(field: str, args_schema: Values, whose: str = "") -> None:
    """`whose` names the shared limit, if it is the key of one."""
    arguments = args_schema.get("$defs", {}).get(args_schema.get("$ref", "").rpartition("/")[2], args_schema)
    if field not in arguments.get("properties", {}) and arguments.get("additionalProperties") is False:
        raise Invalid(f"key_field: {whose}{unknown('argument', field, arguments.get('properties', {}))}")
