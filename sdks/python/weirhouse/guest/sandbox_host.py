"""Calls the real host, through the bindings that componentize-py makes from the contract."""

from collections.abc import Callable
from typing import Any, TypeVar

from componentize_py_types import Err
from wit_world.imports import files
from wit_world.imports import host as wit

from ..counters import MAX_AMOUNT
from ..engines import Aggregating, Engine, KeepAll, Replacing, Suggestion
from ..host import FileError

T = TypeVar("T")


class SandboxHost:
    """The `Host` in production."""

    def __init__(self) -> None:
        #: Adding up here saves a call out of the sandbox for each row.
        self._counts: dict[str, int] = {}

    def count(self, name: str, amount: int) -> None:
        self._counts[name] = self._counts.get(name, 0) + amount

    def forget_counts(self) -> None:
        self._counts.clear()

    def send_counts(self) -> None:
        for name, amount in self._counts.items():
            wit.count(name, min(amount, MAX_AMOUNT))

    def size(self, file: str) -> int:
        return int(_call(files.size, file))

    def read(self, file: str, offset: int, length: int) -> bytes:
        return bytes(_call(files.read, file, offset, length))

    def columns(self, file: str) -> list[str]:
        return [column.name for column in _call(files.columns, file)]

    def open_table(self, file: str, key: str, wanted: list[str]) -> int:
        return int(_call(files.open_table, file, key, wanted))

    def find(self, table: int, key: str) -> str | None:
        row: str | None = _call(files.find, table, key)
        return row

    def suggest_table(self, output: str, suggestion: Suggestion) -> None:
        wit.suggest_table(output, _to_wit_engine(suggestion.engine), suggestion.key)


def _call(function: Callable[..., T], *arguments: Any) -> T:
    try:
        return function(*arguments)
    except Err as error:
        raise FileError(error.value) from None


def _to_wit_engine(engine: Engine) -> Any:
    match engine:
        case KeepAll():
            return wit.TableEngine_KeepAll()
        case Replacing(version, is_deleted):
            return wit.TableEngine_Replacing(wit.Versioning(version, is_deleted))
        case Aggregating():
            columns = [wit.MergedColumn(name, wit.MergeFunction.SUM) for name in engine.sum]
            columns += [wit.MergedColumn(name, wit.MergeFunction.MIN) for name in engine.min]
            columns += [wit.MergedColumn(name, wit.MergeFunction.MAX) for name in engine.max]
            return wit.TableEngine_Aggregating(columns)
