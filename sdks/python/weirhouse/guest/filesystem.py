"""Read-only files in the plugin's own memory: Python's library, time zones, and the author's modules and data.

The sandbox has no file system. This stands in for the few functions on which `import`, `pathlib`, `zoneinfo` and
`importlib.resources` are built, so that these work unchanged, with the paths that they saw during the build.
"""

import errno
import io
import os
import stat
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from .patching import replace_everywhere

NOT_CARRIED = (
    "The plugin does not carry this file; put it in the plugin's folder and name it in a string in the code, or give "
    "it in the step's `files` and read it with weirhouse.File"
)
READ_ONLY = "A plugin cannot write files; use io.BytesIO or io.StringIO"


class StoredFile(NamedTuple):
    size: int
    compressed: bytes


class MemoryFileSystem:
    """Is filled during the build, while the real files are still used, and takes their place at `take_over`."""

    def __init__(self) -> None:
        self._files: dict[str, StoredFile] = {}
        #: The names in each folder.
        self._folders: dict[str, set[str]] = {}
        #: Lets equal files share their bytes. Most time zones have several names.
        self._distinct_files: dict[StoredFile, StoredFile] = {}
        self._has_taken_over = False
        self._real_open = open
        self._real_stat = os.stat
        self._real_listdir = os.listdir
        self._real_scandir = os.scandir
        self._real_access = os.access

    def install(self) -> None:
        """Replace the functions. Call it before the author's code can import any by name."""
        replace_everywhere(open, self.open)
        replace_everywhere(os.stat, self.stat)
        replace_everywhere(os.lstat, self.lstat)
        replace_everywhere(os.listdir, self.listdir)
        replace_everywhere(os.scandir, self.scandir)
        replace_everywhere(os.access, self.access)

    def add(self, path: str, contents: bytes) -> int:
        """Store a file, and return the bytes that it takes."""
        file = StoredFile(len(contents), zlib.compress(contents))
        self._files[path] = self._distinct_files.setdefault(file, file)
        while path != "/":
            path, name = os.path.split(path)
            self._folders.setdefault(path, set()).add(name)
        return len(file.compressed)

    def take_over(self) -> None:
        self._has_taken_over = True

    def open(
        self,
        file: Any,
        mode: str = "r",
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        closefd: bool = True,
        opener: Any = None,
    ) -> Any:
        if self._is_real(file):
            return self._real_open(file, mode, buffering, encoding, errors, newline, closefd, opener)
        if set(mode) & set("wax+"):
            raise OSError(errno.EROFS, READ_ONLY, os.fspath(file))

        path = self._existing(file)
        if path in self._folders:
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(file))
        raw = io.BytesIO(zlib.decompress(self._files[path].compressed))
        raw.name = os.fspath(file)
        reader = io.BufferedReader(raw)
        if "b" in mode:
            return reader
        return io.TextIOWrapper(reader, encoding, errors, newline)

    def stat(self, path: Any, **options: Any) -> os.stat_result:
        if self._is_real(path):
            return self._real_stat(path, **options)

        path = self._existing(path)
        if path in self._folders:
            mode = stat.S_IFDIR | 0o555
            size = 0
        else:
            mode = stat.S_IFREG | 0o444
            size = self._files[path].size
        # `os.path.samefile` tells files apart by this.
        inode = zlib.crc32(os.fsencode(path))
        return os.stat_result((mode, inode, 0, 1, 0, 0, size, 0, 0, 0))

    def lstat(self, path: Any, **options: Any) -> os.stat_result:
        return self.stat(path, follow_symlinks=False, **options)

    def listdir(self, path: Any = None) -> list[str]:
        if self._is_real(path):
            return self._real_listdir(path)

        folder = self._existing(path or ".")
        if folder not in self._folders:
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), os.fspath(path))
        return sorted(self._folders[folder])

    def scandir(self, path: Any = None) -> Any:
        if self._is_real(path):
            return self._real_scandir(path)
        return FolderScan([FolderEntry(os.fspath(path or "."), name) for name in self.listdir(path)])

    def access(self, path: Any, mode: int, **options: Any) -> bool:
        if self._is_real(path):
            return self._real_access(path, mode, **options)
        return os.path.exists(path) and not mode & os.W_OK

    def _is_real(self, path: Any) -> bool:
        """A number is a descriptor, such as that of stdout."""
        return not self._has_taken_over or isinstance(path, int)

    def _existing(self, path: Any) -> str:
        """Give the absolute path, or raise FileNotFoundError."""
        absolute = os.path.abspath(os.fsdecode(path))
        if absolute not in self._files and absolute not in self._folders:
            raise FileNotFoundError(errno.ENOENT, NOT_CARRIED, os.fspath(path))
        return absolute


class FolderEntry:
    """Stands in for `os.DirEntry`, which only the interpreter can make."""

    def __init__(self, folder: str, name: str) -> None:
        self.name = name
        self.path = os.path.join(folder, name)

    def __fspath__(self) -> str:
        return self.path

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path)

    def is_symlink(self) -> bool:
        return False

    def is_junction(self) -> bool:
        return False

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path)

    def inode(self) -> int:
        return self.stat().st_ino


class FolderScan(Iterator[FolderEntry]):
    """What `os.scandir` returns: an iterator that is also a context manager."""

    def __init__(self, entries: list[FolderEntry]) -> None:
        self._entries = iter(entries)

    def __next__(self) -> FolderEntry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter([])
