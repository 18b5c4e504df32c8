"""The table that an output suggests to `weirhouse ddl`: its engine and its key."""

import dataclasses
from collections.abc import Sequence


@dataclasses.dataclass(frozen=True)
class KeepAll:
    """A MergeTree, which keeps every row."""


@dataclasses.dataclass(frozen=True)
class Replacing:
    """A ReplacingMergeTree, which keeps one row of each key."""

    #: The row with the highest value in this column is kept. Without it, the last one is.
    version: str | None = None
    #: A 1 in this column deletes the key. It needs `version`.
    is_deleted: str | None = None

    def __post_init__(self) -> None:
        if self.is_deleted is not None and self.version is None:
            raise TypeError('is_deleted needs a version; write Replacing(version="column", is_deleted="column")')


@dataclasses.dataclass(frozen=True, kw_only=True)
class Aggregating:
    """An AggregatingMergeTree, which combines the rows of each key. Each column is in the key or in one list here."""

    sum: Sequence[str] = ()
    min: Sequence[str] = ()
    max: Sequence[str] = ()

    def __post_init__(self) -> None:
        for function, columns in vars(self).items():
            if isinstance(columns, str):
                raise TypeError(f'write {function}=["{columns}"]')


Engine = KeepAll | Replacing | Aggregating


@dataclasses.dataclass(frozen=True)
class Suggestion:
    """What `@output` was told about the table."""

    engine: Engine
    key: list[str]

    def check(self, output: str, columns: list[str]) -> None:
        """Raise TypeError unless a table with these columns can be made in this way."""
        if not isinstance(self.engine, Engine):
            raise TypeError(f"{output}: write engine=KeepAll(), engine=Replacing(…) or engine=Aggregating(…)")
        if isinstance(self.engine, Replacing) and not self.key:
            raise TypeError(f'{output}: a replacing table with no key would keep only one row; add key=["column"]')

        named = [*self.key, *self._engine_columns()]
        for name in named:
            if name not in columns:
                raise TypeError(f"{output}: its table has no column {name!r}; use one of {', '.join(columns)}")

        if isinstance(self.engine, Aggregating):
            for name in columns:
                if named.count(name) != 1:
                    raise TypeError(f"{output}: put the column {name!r} in exactly one of key, sum, min and max")

    def _engine_columns(self) -> list[str]:
        match self.engine:
            case Replacing(version, is_deleted):
                return [name for name in (version, is_deleted) if name is not None]
            case Aggregating():
                return [*self.engine.sum, *self.engine.min, *self.engine.max]
            case KeepAll():
                return []
