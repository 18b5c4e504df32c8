"""What the SDK asks of the host. The sandbox answers it in production, and `weirhouse.testing` in a unit test."""

from typing import Protocol


class FileError(Exception):
    """A file that the step does not have, or that cannot be read in the way asked for."""


class Host(Protocol):
    """The functions of these names in wit/plugin.wit. Where one of those gives an error, this raises `FileError`."""

    def count(self, name: str, amount: int) -> None: ...

    def size(self, file: str) -> int: ...

    def read(self, file: str, offset: int, length: int) -> bytes: ...

    def columns(self, file: str) -> list[str]: ...

    def open_table(self, file: str, key: str, wanted: list[str]) -> int: ...

    def find(self, table: int, key: str) -> str | None: ...


#: None while the plugin is being built, and in a unit test that has set up no host.
current: Host | None = None
