"""Reference data: the step's `files`, read as bytes or looked up by key.

The top level of plugin.py runs when the plugin is built, long before there is any file. A `File` or a `Table` that is
made there is only declared. It is opened when the plugin is configured, so `weirhouse check` finds a wrong name.
"""

import datetime as dt
import ipaddress
import json
import uuid
from collections.abc import Sequence
from typing import Any

from . import host
from .host import FileError, Host

#: What a row can be looked up by. Each is compared as its text.
Key = str | int | dt.date | uuid.UUID | ipaddress.IPv4Address | ipaddress.IPv6Address

MAX_READ_BYTES = 2**32 - 1

_declared: list["File | Table"] = []


class File:
    """One of the step's `files`, as bytes. `name` is its name in the config, as in `files = { name = "words.txt" }`.

    Make it at the top level, or in the config's `__post_init__` if it depends on the config.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        _open_or_declare(self)

    def size(self) -> int:
        """The number of bytes in the file."""
        return _host_for(self._name).size(self._name)

    def read(self, offset: int = 0, length: int | None = None) -> bytes:
        """Copy `length` bytes from `offset` on, or fewer at the file's end. With no arguments, that is the whole file.

        The host holds a file once, but what is read is copied into each instance, and counts towards its `max_memory`.
        So read a small file once, in the config's `__post_init__`. For a large one, read ranges or use a `Table`.
        """
        if offset < 0 or (length is not None and length < 0):
            raise ValueError(f"file {self._name}: the offset and the length cannot be negative")

        remaining = self.size() - offset
        if length is None or length > remaining:
            length = remaining
        if length <= 0:
            return b""
        if length > MAX_READ_BYTES:
            raise FileError(f"file {self._name}: {length} bytes are too many for one read; read it in ranges")
        return _host_for(self._name).read(self._name, offset, length)

    def columns(self) -> list[str]:
        """The names of the columns, if the file is a table or a query."""
        return _host_for(self._name).columns(self._name)

    def _open(self) -> None:
        self.size()


class Table:
    """One of the step's `files`, whose rows are looked up by the column `key`. The rows stay in the host.

    The file is a query, or ends in .csv, .tsv, .jsonl, .ndjson or .mmdb. `columns` are those to fetch, by default all.
    An .mmdb file needs no `key`: it is looked up by IP address, and its columns are paths such as "country.iso_code".

    Make it at the top level, or in the config's `__post_init__` if it depends on the config.
    """

    def __init__(self, name: str, key: str = "", columns: Sequence[str] = ()) -> None:
        if isinstance(columns, str):
            raise TypeError(f'write columns=["{columns}"]')
        self._name = name
        self._key = key
        self._columns = list(columns)
        #: The host that gave `_number`. Each unit test has a host of its own.
        self._opened_by: Host | None = None
        self._number = 0
        _open_or_declare(self)

    def get(self, key: Key | None) -> dict[str, Any] | None:
        """The row that has this key, or None. No row has the key None.

        Values are as `json.loads` gives them. Those of a .csv or .tsv file are all `str`, and so are a query's times
        and decimals.
        """
        if key is None:
            return None
        text = self._text_of(key)
        found = self._open().find(self._number, text)
        if found is None:
            return None
        row: dict[str, Any] = json.loads(found)
        return row

    def _text_of(self, key: Key) -> str:
        if isinstance(key, str):
            return key
        # A bool is an int and a datetime is a date, but files spell these two in many ways.
        if isinstance(key, bool | dt.datetime) or not isinstance(key, Key):
            raise TypeError(
                f"table {self._name} cannot be looked up by a {type(key).__name__}; "
                "give the key as a str, spelt as the file has it"
            )
        return str(key)

    def _open(self) -> Host:
        current = _host_for(self._name)
        if self._opened_by is not current:
            self._number = current.open_table(self._name, self._key, self._columns)
            self._opened_by = current
        return current


def open_declared() -> None:
    """Open each file and table that was made before there was a host."""
    for file in _declared:
        file._open()


def _open_or_declare(file: File | Table) -> None:
    if host.current is None:
        _declared.append(file)
    else:
        file._open()


def _host_for(file: str) -> Host:
    if host.current is None:
        raise FileError(
            f"file {file} is not there yet, since the top level runs when the plugin is built; read it in the view, or "
            "in the config's __post_init__. In a unit test, supply it with weirhouse.testing.FakeHost"
        )
    return host.current
