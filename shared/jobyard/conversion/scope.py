"""Finds what the names in an annotation stand for, even where they exist only for a type checker."""

import ast
import inspect
import linecache
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ForwardRef

from jobyard.conversion.form import Misfit

if sys.version_info >= (3, 14):
    from annotationlib import Format, get_annotations

    # Annotations are evaluated when they are asked for, and may name what does not exist yet.
    signature_of = partial(inspect.signature, annotation_format=Format.FORWARDREF)
    annotations_of = partial(get_annotations, format=Format.FORWARDREF)
else:
    signature_of = inspect.signature
    annotations_of = inspect.get_annotations


@dataclass(frozen=True, eq=False)
class Scope:
    module: dict[str, Any]
    nearer: dict[str, Any] = field(default_factory=dict)
    bound: dict[object, Any] = field(default_factory=dict)
    """For each type variable, the form that it stands for."""

    @classmethod
    def of_function(cls, function: Any) -> "Scope":
        while isinstance(function := inspect.unwrap(function), partial):
            function = function.func
        if function is not None and not inspect.isroutine(function):
            function = inspect.unwrap(type(function).__call__)
        nearer = {each.__name__: each for each in getattr(function, "__type_params__", ())}
        return cls(getattr(function, "__globals__", {}), nearer)

    @classmethod
    def of_definition(cls, defined: Any) -> "Scope":
        """Of a class or a type alias."""
        inner = {
            name: each for name, each in getattr(defined, "__dict__", {}).items() if isinstance(each, type)
        }
        variables = {each.__name__: each for each in getattr(defined, "__type_params__", ())}
        return cls(_module_named(defined.__module__), inner | variables | {defined.__name__: defined})

    def evaluate(self, annotation: object, *, may_import: bool = True) -> Any:
        """Evaluates a quoted annotation. Any other is returned as it is."""
        if not isinstance(annotation, str | ForwardRef):
            return annotation
        reference = ForwardRef(annotation) if isinstance(annotation, str) else annotation
        home = reference.__forward_module__
        scope = replace(self, module=_module_named(home)) if home else self

        def run() -> Any:
            if sys.version_info >= (3, 14):
                return reference.evaluate(globals=scope.module, locals=scope.nearer)
            return eval(reference.__forward_arg__, scope.module, scope.nearer)

        try:
            return self.evaluate(scope._with_imports(run) if may_import else run(), may_import=may_import)
        except Exception as error:
            raise Misfit(
                f"its annotation cannot be resolved ({type(error).__name__}: {error}):"
                " import or define that name at the top level of the module"
            ) from None

    def _with_imports(self, run: Callable[[], Any]) -> Any:
        """For each name that it lacks, runs the statements under `if TYPE_CHECKING:` that define it."""
        while True:
            try:
                return run()
            except NameError as error:
                if not error.name or error.name in self.nearer:
                    raise
                self._define(error.name)
                if error.name not in self.nearer:
                    raise

    def _define(self, name: str) -> None:
        for statement in _for_type_checkers(self.module):
            if name in _names_set_by(statement):
                if isinstance(statement, ast.ImportFrom):
                    statement.names = [each for each in statement.names if (each.asname or each.name) == name]
                code = compile(ast.Module([statement], []), self.module["__file__"], "exec")
                self._with_imports(partial(exec, code, self.module, self.nearer))


def _module_named(name: str) -> dict[str, Any]:
    return vars(sys.modules[name]) if name in sys.modules else {}


def _for_type_checkers(module: dict[str, Any]) -> Iterator[ast.stmt]:
    source = "".join(linecache.getlines(module.get("__file__") or "", module))
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.If) and ast.unparse(node.test).rpartition(".")[2] == "TYPE_CHECKING":
            yield from node.body


def _names_set_by(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, ast.ClassDef | ast.FunctionDef):
        yield statement.name
        return
    for node in ast.walk(statement):
        if isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
