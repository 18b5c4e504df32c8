"""Runs the imports inside the author's functions during the build.

One that can never work then fails the build, and not a row. The others are paid for once, and not by each instance.
"""

import ast
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from . import folders
from .errors import explain, why_unavailable


class LateImport(NamedTuple):
    """An import statement in a function."""

    statement: ast.Import | ast.ImportFrom
    #: Whether it is in a `try` that has an `except`, so that the author is ready for it to fail.
    is_guarded: bool


def run_late_imports() -> list[str]:
    """Run the late imports of each of the author's modules, and of those that they load in turn. Returns warnings."""
    warnings = []
    done: set[str] = set()
    while remaining := sorted(folders.authors_modules().keys() - done):
        for file in remaining:
            done.add(file)
            warnings += _run_imports_of(file, folders.authors_modules()[file])
    return warnings


def _run_imports_of(file: str, module: ModuleType) -> list[str]:
    warnings = []
    tree = ast.parse(Path(file).read_bytes(), file)
    for statement, is_guarded in _late_imports(tree, in_function=False, is_guarded=False):
        code = compile(ast.Module([statement], type_ignores=[]), file, "exec")
        try:
            # The copy lets a relative import work, and keeps the imported names out of the module.
            exec(code, dict(vars(module)))  # noqa: S102
        except Exception as error:
            if is_guarded:
                continue
            if isinstance(error, SyntaxError) or why_unavailable(error):
                raise
            # The function may be one that the view never calls.
            warnings.append(f"warning: an import in a function failed, and may fail a row:\n{explain(error)}")
    return warnings


def _late_imports(node: ast.AST, in_function: bool, is_guarded: bool) -> Iterator[LateImport]:
    if isinstance(node, ast.Import | ast.ImportFrom) and in_function:
        yield LateImport(node, is_guarded)
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        in_function = True

    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            # An import in an `except` is a fallback, which may never run either.
            has_handler = isinstance(node, ast.Try) and bool(node.handlers)
            yield from _late_imports(child, in_function, is_guarded or has_handler)
