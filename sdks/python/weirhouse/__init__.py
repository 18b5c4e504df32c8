"""Write Weirhouse plugins in Python.

A plugin is one function, and its annotations are the whole declaration: a dataclass is the input
row, each `list[Output]` is an output, and a parameter named `config` takes the view's config.
Output must depend only on the config and the row, since the same rows come again after a crash.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar, dataclass_transform

from .columns import Kind

__all__ = ["Kind", "Reject", "output", "row", "view"]

# A plain `int` is an Int64.
Int8 = Annotated[int, Kind("int", 8)]
Int16 = Annotated[int, Kind("int", 16)]
Int32 = Annotated[int, Kind("int", 32)]
Int128 = Annotated[int, Kind("int", 128)]
Int256 = Annotated[int, Kind("int", 256)]
UInt8 = Annotated[int, Kind("uint", 8)]
UInt16 = Annotated[int, Kind("uint", 16)]
UInt32 = Annotated[int, Kind("uint", 32)]
UInt64 = Annotated[int, Kind("uint", 64)]
UInt128 = Annotated[int, Kind("uint", 128)]
UInt256 = Annotated[int, Kind("uint", 256)]
Float32 = Annotated[float, Kind("float", 32)]

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., None])

#: The functions that `view` has marked.
views: list[Callable[..., None]] = []


class Reject(Exception):
    """Raise it to make the row a dead letter. Whatever the row has appended is dropped."""


@dataclass_transform()
def row(cls: type[T]) -> type[T]:
    """Make a class an input row, a tuple inside a row, or a config. Any dataclass does as well."""
    return dataclasses.dataclass(cls)


@dataclass_transform()
def output(copy: Sequence[str] = ()) -> Callable[[type[T]], type[T]]:
    """Make a class an output row. The host adds the `copy` columns, which never enter the sandbox."""
    if isinstance(copy, str | type):
        raise TypeError('write @output() or @output(copy=["column"])')

    def decorate(cls: Any) -> Any:
        cls.__copied__ = list(copy)
        return dataclasses.dataclass(cls)

    return decorate


def view(function: F) -> F:
    """Mark the plugin's function. It stays a plain function, so a test can call it."""
    views.append(function)
    return function
