"""Stands in for the host in a plugin's unit tests, which run in ordinary Python.

For example:

    with FakeHost(files={"plans": [{"id": 7, "plan": "gold"}], "words": Path("words.txt")}) as host:
        visit(hit, visits)
    assert host.counters == {"visits": 1}
"""

import csv
import io
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from . import host
from .host import FileError, Host

Row = Mapping[str, Any]
Contents = bytes | str | os.PathLike[str] | Sequence[Row] | Mapping[str, Row]

#: Those that the host finds by itself in a .csv file.
CSV_SEPARATORS = ",;\t|"


class FakeHost:
    """Gives `File` and `Table` their data, and keeps what `count` adds, until its `with` block ends.

    Each of `files` is one of these:

    - A path. One that ends in .csv, .tsv, .jsonl or .ndjson is also a table.
    - Bytes.
    - A list of rows, which stands in for a query.
    - A dict from each key's text to its row, which stands in for an .mmdb file.
    """

    def __init__(self, files: Mapping[str, Contents] | None = None) -> None:
        #: The total of each counter.
        self.counters: dict[str, int] = {}
        self._files = dict(files or {})
        #: For each open table, the JSON of each row by its key.
        self._tables: list[dict[str, str]] = []
        self._outer_host: Host | None = None

    def __enter__(self) -> Self:
        self._outer_host = host.current
        host.current = self
        return self

    def __exit__(self, *exception: object) -> None:
        host.current = self._outer_host

    def count(self, name: str, amount: int) -> None:
        self.counters[name] = self.counters.get(name, 0) + amount

    def size(self, file: str) -> int:
        return len(self._bytes(file))

    def read(self, file: str, offset: int, length: int) -> bytes:
        return self._bytes(file)[offset : offset + length]

    def columns(self, file: str) -> list[str]:
        return list(dict.fromkeys(name for row in self._rows(file) for name in row))

    def open_table(self, file: str, key: str, wanted: list[str]) -> int:
        contents = self._contents(file)
        if isinstance(contents, Mapping):
            rows_by_key = contents
        else:
            self._check_columns(file, [key, *wanted])
            rows_by_key = self._index(file, key)

        names = wanted or self.columns(file)
        table = {}
        for text, row in rows_by_key.items():
            table[text] = json.dumps({name: row.get(name) for name in names})
        self._tables.append(table)
        return len(self._tables) - 1

    def find(self, table: int, key: str) -> str | None:
        return self._tables[table].get(key)

    def _contents(self, file: str) -> Contents:
        if file not in self._files:
            raise FileError(f"there is no file {file}; add it to FakeHost's files")
        return self._files[file]

    def _bytes(self, file: str) -> bytes:
        contents = self._contents(file)
        if isinstance(contents, bytes):
            return contents
        if isinstance(contents, str | os.PathLike):
            return Path(contents).read_bytes()
        raise FileError(f"file {file} was given as rows; give FakeHost a path or bytes to read it as bytes")

    def _rows(self, file: str) -> Sequence[Row]:
        contents = self._contents(file)
        if isinstance(contents, bytes):
            raise FileError(f"file {file} was given as bytes; give FakeHost a path or a list of rows to look it up")
        if isinstance(contents, str | os.PathLike):
            return _read_rows(Path(contents))
        if isinstance(contents, Mapping):
            return list(contents.values())
        return contents

    def _check_columns(self, file: str, names: list[str]) -> None:
        columns = self.columns(file)
        for name in names:
            # A table with no rows does not say what its columns are.
            if columns and name not in columns:
                raise FileError(f"file {file} has no column {name!r}; use one of {', '.join(columns)}")

    def _index(self, file: str, key: str) -> Mapping[str, Row]:
        rows_by_key = {}
        for row in self._rows(file):
            value = row.get(key)
            if value is None:
                continue
            text = value if isinstance(value, str) else json.dumps(value)
            if text in rows_by_key:
                raise FileError(f"file {file} has two rows whose {key} is {text!r}; keep one of them")
            rows_by_key[text] = row
        return rows_by_key


def _read_rows(path: Path) -> list[Row]:
    extension = path.suffix.lower()
    if extension not in (".csv", ".tsv", ".jsonl", ".ndjson"):
        raise FileError(f"FakeHost cannot read {path} as a table; give it a dict from each key to its row")

    text = path.read_bytes().decode("utf-8-sig")
    lines = io.StringIO(text, newline="")
    if extension in (".jsonl", ".ndjson"):
        return [json.loads(line) for line in lines if line.strip()]

    header = text.partition("\n")[0]
    separator = "\t" if extension == ".tsv" else max(CSV_SEPARATORS, key=header.count)
    is_padded = f"{separator} " in header
    return list(csv.DictReader(lines, delimiter=separator, skipinitialspace=is_padded))
