"""An app's overrides as a YAML file.

It is read node by node, so that a value means what its field needs, and never what YAML guesses: `12:00:00`
is no base-60 number, and a task may be named `no`.
"""

import io
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.error import YAMLError

from jobyard import layers, limits
from jobyard.errors import Invalid, TooLarge
from jobyard.messages.codec import as_dict, convert
from jobyard.messages.definitions import SECTIONS, Overrides, TenantOverrides
from jobyard.messages.fields import Text
from jobyard.messages.settings import Settings, settings_class
from jobyard.names import check_name, quoted, unknown
from jobyard_cli.setting_values import field_name, typed

MOST_BYTES = 512 * limits.KIB

_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


def write_overrides(overrides: Overrides) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style = yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(as_dict(overrides), text)
    return text.getvalue()


def read_overrides(data: bytes, app: str | None) -> Overrides:
    """`app` is the one named on the command line, if any."""
    nodes = _parts(_parse(data), Overrides)
    named = _text(nodes["app"]) if "app" in nodes else None
    if not (app := named or app):
        raise Invalid("the file names no app: add a line like `app: shop`")
    tenants = {}
    for name, (key_node, node) in _entries(nodes.get("tenants")).items():
        try:
            tenant = convert(name, Text)
        except Invalid:
            raise _at(key_node, "a tenant's name is text of 1 to 256 characters") from None
        tenants[tenant] = TenantOverrides(**_sections(_parts(node, TenantOverrides), app))
    return Overrides(app=check_name("app", app), tenants=tenants, **_sections(nodes, app))


def _parts(node: Node, kind: type[Overrides | TenantOverrides]) -> dict[str, Node]:
    entries = _entries(node, fold=True)
    for key, (key_node, _) in entries.items():
        if key not in kind.__struct_fields__:
            raise _at(key_node, unknown("key", key, kind.__struct_fields__))
    return {key: value for key, (_, value) in entries.items()}


def _sections(nodes: dict[str, Node], app: str) -> dict[str, Any]:
    sections = {
        section: {
            name: _values(node, settings_class(app, kind))
            for name, (_, node) in _entries(nodes[section]).items()
        }
        for section, kind in SECTIONS.items()
        if section in nodes
    }
    return {"settings": _values(nodes.get("settings"), settings_class(app, "app")), **sections}


def _parse(data: bytes) -> Node:
    if len(data) > MOST_BYTES:
        raise TooLarge("the file is past the limit of 512 KiB")
    try:
        documents = [node for node in YAML(typ="safe", pure=True).compose_all(data) if node.tag != _NULL]
    # ruamel raises the plain ones for an escape like \U99999999, and for a %YAML version that it lacks.
    except (YAMLError, RecursionError, ValueError, OverflowError, AssertionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        hint = (
            ". Indent with spaces, and put quotes around a value that starts with * or @" if problem else ""
        )
        raise Invalid(f"{where}this is not YAML: {problem or error}{hint}") from None
    if len(documents) != 1:
        # Applying an empty file would clear every override, which is more likely an accident.
        raise Invalid(
            f"the file holds {len(documents)} YAML documents: give one, starting with a line like `app: shop`"
        )
    node: Node = documents[0]
    return node


def _entries(
    node: Node | None, *, fold: bool = False, may_merge: bool = True
) -> dict[str, tuple[Node, Node]]:
    if node is None or node.tag == _NULL:
        return {}
    if not isinstance(node, MappingNode):
        raise _at(node, "expected lines of `name: value` here, with a space after each colon")
    shared: dict[str, tuple[Node, Node]] = {}
    entries: dict[str, tuple[Node, Node]] = {}
    for key_node, value in node.value:
        if key_node.tag == _MERGE and may_merge:
            shared |= _entries(value, fold=fold, may_merge=False)
            continue
        key = field_name(_text(key_node) or "") if fold else _text(key_node) or key_node.value
        if key in entries:
            raise _at(key_node, f"{quoted(key)} is given twice")
        entries[key] = key_node, value
    return shared | entries


def _values(node: Node | None, kind: type[Settings]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for field, (key_node, value) in _entries(node, fold=True).items():
        is_list = field in ("notify", "limit") and isinstance(value, SequenceNode)
        text = None if is_list else _text(value)
        given = [_text(each) for each in value.value] if is_list else text and typed(field, text, kind)
        try:
            values |= layers.tidied({field: given}, kind)
        except Invalid as error:
            raise _at(key_node, str(error)) from None
    return values


def _text(node: Node) -> str | None:
    if not isinstance(node, ScalarNode):
        raise _at(node, "expected a single value here")
    return None if node.tag == _NULL else str(node.value)


def _at(node: Node, message: str) -> Invalid:
    return Invalid(f"line {node.start_mark.line + 1}: {message}")
