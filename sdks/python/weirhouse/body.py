"""Finds the ways of writing a view that would lose its rows, before it ever runs."""

import ast
import inspect
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def place_of(function: Callable[..., Any], line: int | None = None) -> str:
    """Give a line in a function's file, by default its first, as in `plugin.py:12`."""
    code = inspect.unwrap(function).__code__
    return f"{Path(code.co_filename).name}:{line or code.co_firstlineno}"


def check_is_plain(function: Callable[..., Any], example: str) -> None:
    """Raise TypeError if a call to the function would not run its body."""
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(
            f"{place_of(function)}: the view is async, and the sandbox has nothing to wait for; write it with a plain "
            f"`def`, and append each row to its output: {example}"
        )
    if inspect.isgeneratorfunction(function):
        raise TypeError(
            f"{place_of(function)}: the view yields, and those rows would be lost; append each row to its output "
            f"instead: {example}"
        )


def check_keeps_outputs(function: Callable[..., Any], outputs: Collection[str]) -> None:
    """Raise TypeError if the function assigns to the parameter of an output, which the caller would never see."""
    for name in _assigned_names(function):
        if name.id in outputs:
            raise TypeError(
                f"{place_of(function, name.lineno)}: the view assigns to its output {name.id}, and the rows in the new "
                f"list would be lost; write {name.id}.append(row), {name.id}.extend(rows) or {name.id}[:] = rows"
            )


def _assigned_names(function: Callable[..., Any]) -> Iterator[ast.Name]:
    try:
        file_lines, first_index = inspect.findsource(inspect.unwrap(function))
    except OSError:
        # It was made by `exec`, and has no source.
        return

    for node in ast.walk(ast.parse("".join(file_lines))):
        if isinstance(node, FUNCTIONS) and _first_line(node) == first_index + 1:
            yield from _assigned_in_scope(node)


def _first_line(function: ast.FunctionDef | ast.AsyncFunctionDef) -> int:
    if function.decorator_list:
        return function.decorator_list[0].lineno
    return function.lineno


def _assigned_in_scope(node: ast.AST) -> Iterator[ast.Name]:
    """Find the names that a function assigns in its own scope, or that an inner one assigns through `nonlocal`.

    `rows += more` is left out, since it changes a list in place.
    """
    for child in ast.iter_child_nodes(node):
        if isinstance(child, FUNCTIONS):
            shared = {name for inner in child.body if isinstance(inner, ast.Nonlocal) for name in inner.names}
            yield from (name for name in _assigned_in_scope(child) if name.id in shared)
        elif isinstance(child, ast.Name):
            if isinstance(child.ctx, ast.Store) and not isinstance(node, ast.AugAssign):
                yield child
        elif not isinstance(child, (*COMPREHENSIONS, ast.Lambda, ast.ClassDef)):
            yield from _assigned_in_scope(child)
