"""Hashing what a module's code does, for cache keys.

The hash is taken over the syntax tree, so comments and formatting never reach it. Docstrings, the annotations of
functions, log lines and modules that only report progress are left out too, since none can change a stage's output.
Modules are read and not imported, so a cached run never waits for torch.
"""

import ast
from functools import cache
from pathlib import Path
from typing import Any

import spanflow
from spanflow.qa_model.files import value_digest

_SOURCE_ROOT = Path(spanflow.__file__).parent.parent
_REPORTING_MODULES = {"spanflow.qa_model.progress"}
# `kind` is the u of u"text". The annotations of a class's fields stay, since dataclasses act on them.
_IGNORED_FIELDS = {
    (ast.arg, "annotation"),
    (ast.FunctionDef, "returns"),
    (ast.Constant, "kind"),
}


def code_digests(module: str) -> dict[str, str]:
    """A digest for `module`, and for each of spanflow's modules that it imports, directly or not."""
    digests = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name in digests or name in _REPORTING_MODULES:
            continue
        digests[name], imported = _read_module(name)
        waiting += imported
    return digests


def digest_and_imports(source: str | bytes) -> tuple[str, list[str]]:
    """The digest of one module's source, and the spanflow modules that it imports when it runs."""
    imports: list[ast.Import | ast.ImportFrom] = []
    tree = _canonical(ast.parse(source), imports)
    imported = [name for statement in imports for name in _imported_modules(statement)]
    return value_digest(tree), [name for name in imported if name.startswith("spanflow.")]


@cache
def _read_module(module: str) -> tuple[str, list[str]]:
    path = _source_file(module)
    assert path, f"{module} is not a module"
    return digest_and_imports(path.read_bytes())


def _source_file(module: str) -> Path | None:
    stem = _SOURCE_ROOT.joinpath(*module.split("."))
    for path in (stem.with_suffix(".py"), stem / "__init__.py"):
        if path.is_file():
            return path
    return None


def _imported_modules(statement: ast.Import | ast.ImportFrom) -> list[str]:
    if isinstance(statement, ast.Import):
        return [alias.name for alias in statement.names]
    modules = []
    for alias in statement.names:
        submodule = f"{statement.module}.{alias.name}"
        modules.append(submodule if _source_file(submodule) else str(statement.module))
    return modules


def _canonical(node: Any, imports: list[ast.Import | ast.ImportFrom]) -> Any:
    """The tree as JSON values, without what has no effect. The import statements in it are added to `imports`.

    `ast.dump` would differ between workers, as each version of Python adds fields. Here empty fields are left out.
    """
    if isinstance(node, list):
        return [_canonical(item, imports) for item in node if not _has_no_effect(item)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    if isinstance(node, ast.Import | ast.ImportFrom):
        imports.append(node)

    fields = {}
    for name, value in ast.iter_fields(node):
        if value is not None and value != [] and (type(node), name) not in _IGNORED_FIELDS:
            fields[name] = _canonical(value, imports)
    return [type(node).__name__, fields]


def _has_no_effect(statement: Any) -> bool:
    match statement:
        case ast.Pass() | ast.Expr(value=ast.Constant()):  # the second is a docstring
            return True
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id="log")))):
            return True
        case ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=[]):
            return True
        case ast.ImportFrom(module="typing" | "collections.abc"):
            return True
    return False
