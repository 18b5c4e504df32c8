"""Collects the rows that a view gives during one batch, and refuses those that would be lost."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

from .buffers import Column
from .columns import Field
from .values import ColumnError, describe


class PendingOutput:
    """What one output has been given during a batch."""

    def __init__(self, name: str, row: Field) -> None:
        self._name = name
        self._row = row
        self._rows: list[Any] = []
        #: The list that the view is given. It holds only the current input row's output, so that the view can sort or
        #: clear it without touching what earlier rows gave.
        self.appended: list[Any] = []
        #: The input row behind each row that has been kept.
        self.origins: list[int] = []

    def keep_appended(self, origin: int) -> None:
        """Take what the view has appended for one input row."""
        self._rows += self.appended
        self.origins += [origin] * len(self.appended)
        self.appended.clear()

    def write(self) -> list[Column]:
        """Make the columns of the rows that have been kept. A row or a value that does not fit raises TypeError."""
        try:
            return self._row.write(self._rows)[1:]
        except ColumnError as error:
            if not error.path:
                raise TypeError(f"output {self._name}: {error}") from None
            raise TypeError(f"output {self._name}, column {error.path.removeprefix('.')}: {error}") from None


def check_returned(value: Any, outputs: list[PendingOutput], example: str) -> None:
    """Raise TypeError if the view has returned what looks like rows, and has not also appended them."""
    if not _would_be_lost(value, outputs):
        return
    raise TypeError(
        f"the view returned {describe(value)}, which would be lost; append each row to its output instead: {example}"
    )


def _would_be_lost(value: Any, outputs: list[PendingOutput]) -> bool:
    # A view may leave early with `return False` or the like.
    if value is None or isinstance(value, int | float | str):
        return False
    for output in outputs:
        if value is output.appended or any(value is row for row in output.appended):
            return False
    if isinstance(value, Mapping):
        return len(value) > 0
    if isinstance(value, Collection) and not dataclasses.is_dataclass(value):
        return any(_is_item_lost(item, outputs) for item in value)
    return True


def _is_item_lost(item: Any, outputs: list[PendingOutput]) -> bool:
    """Plain values in a tuple or a list look like the columns of a row."""
    return isinstance(item, int | float | str) or _would_be_lost(item, outputs)
