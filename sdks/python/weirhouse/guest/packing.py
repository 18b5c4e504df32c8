"""Chooses the files that a plugin carries, at the end of its build.

Modules go as source, which is half the size of bytecode, and are compiled by an instance that imports them.
"""

import ast
import fnmatch
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from . import folders
from .errors import NATIVE_SUFFIXES
from .filesystem import MemoryFileSystem

#: Parts of the standard library that need a screen, a terminal or a C library, or that only install Python.
UNUSABLE = {"ctypes", "curses", "ensurepip", "idlelib", "pydoc_data", "tkinter", "turtle.py", "turtledemo", "venv"}
#: Are large, are in most environments, and are often named by a package's own build script.
BUILD_TOOLS = {"_distutils_hack", "componentize_py", "pip", "pkg_resources", "setuptools"}
#: What `importlib.metadata` reads for a version, requirements and entry points.
METADATA_FILES = ["METADATA", "entry_points.txt", "top_level.txt"]
#: The first part of the name in an import. It also matches inside a docstring, which only costs space.
IMPORTED_NAME = re.compile(rb"^[ \t]*(?:from|import)[ \t]+(\w+)", re.MULTILINE)
#: Code that has none of these reads no file, so its strings are not taken for names of files.
READS_FILES = re.compile(rb"\b(?:__file__|open|Path|pkgutil|resources)\b")
#: A string such as `*.txt`, which names files as a pattern.
FILE_PATTERN = re.compile(r"[\w.-]*\*[\w.-]*\.\w+")
#: A larger file or folder of the author's is better given in the step's `files`.
MAX_DATA_BYTES = 32_000_000


class Packer:
    """Copies files from the build's folders into the plugin's memory."""

    def __init__(self, memory: MemoryFileSystem) -> None:
        self._memory = memory
        self._notes: list[str] = []

    def pack(self, zones: Path | None) -> list[str]:
        """Copy all that the plugin may need. Returns lines for the author, which say what of theirs it carries."""
        sources = [Path(file).read_bytes() for file in folders.authors_modules()]
        strings = {string for source in sources for string in _strings_in(source)}
        modules = [file for file in _files_under(folders.PROJECT) if _is_authors_module(file)]

        self._pack_standard_library()
        if zones is not None:
            self._pack_zones(zones)
        self._add_all(modules)
        if any(READS_FILES.search(source) for source in sources):
            self._pack_authors_data(strings)
        self._pack_packages(modules, strings)
        self._pack_metadata()
        return self._notes

    def _pack_standard_library(self) -> None:
        for entry in folders.STANDARD_LIBRARY.iterdir():
            if entry.name not in UNUSABLE:
                self._add_all([file for file in _files_under(entry) if file.suffix == ".py"])

    def _pack_zones(self, zones: Path) -> None:
        for entry in zones.iterdir():
            # These repeat all the zones, or are the build machine's own.
            if entry.name not in ("posix", "right", "localtime", "posixrules"):
                self._add_all([file for file in _files_under(entry) if not file.suffix])

    def _pack_authors_data(self, strings: set[str]) -> None:
        """The folder also has samples, and maybe secrets. So data goes only if the code names it, or its package."""
        names = {part for string in strings for part in string.split("/")}
        for pattern in filter(FILE_PATTERN.fullmatch, list(names)):
            names.update(fnmatch.filter(os.listdir(folders.PROJECT), pattern))
        module_folders = {Path(file).parent for file in folders.authors_modules()}
        packages = {folder.relative_to(folders.PROJECT).parts[0] for folder in module_folders - {folders.PROJECT}}

        for entry in sorted(folders.PROJECT.iterdir()):
            if entry == folders.SDK or entry.name not in names | packages:
                continue
            files = [file for file in _files_under(entry) if file.suffix != ".py"]
            if sum(file.stat().st_size for file in files) > MAX_DATA_BYTES:
                self._notes.append(
                    f"warning: {entry.name} has over {MAX_DATA_BYTES // 1_000_000} MB, and is not carried; if the view "
                    "reads it, give it in the step's `files`"
                )
            elif files:
                self._note_size(entry.name, self._add_all(files))

    def _pack_packages(self, modules: list[Path], strings: set[str]) -> None:
        """Carry each package that is loaded, that a string of the author's names, or that a carried one imports.

        The others are the author's tools, such as a linter and the compiler itself.
        """
        installed = _installed_packages()
        loaded = {name.partition(".")[0] for name in sys.modules}
        named = {string.partition(".")[0] for string in strings}
        for file in modules:
            named |= _imported_names(file)

        wanted = loaded | (named - BUILD_TOOLS)
        while due := sorted(wanted & installed.keys()):
            for name in due:
                files = [file for path in installed.pop(name) for file in _package_files(path)]
                self._note_size(f"the package {name}", self._add_all(files))
                for file in files:
                    wanted |= _imported_names(file) - BUILD_TOOLS

    def _pack_metadata(self) -> None:
        for site in folders.SITE_PACKAGES:
            for distribution in site.glob("*.dist-info"):
                self._add_all([distribution / name for name in METADATA_FILES if (distribution / name).is_file()])

    def _add_all(self, files: list[Path]) -> int:
        """Returns the bytes that they take."""
        total = 0
        for file in files:
            # A native extension cannot run. Only its name is kept, for the error.
            contents = b"" if file.suffix in NATIVE_SUFFIXES else file.read_bytes()
            total += self._memory.add(str(file), contents)
        return total

    def _note_size(self, what: str, size: int) -> None:
        self._notes.append(f"Carrying {what}, {size // 1000 + 1} kB")


def _files_under(path: Path) -> Iterator[Path]:
    """A file itself, or a folder's files at any depth. It leaves out what is hidden, cached or an environment."""
    if path.name.startswith(".") or path.name in ("__pycache__", "node_modules"):
        return
    # Both are false for a link that leads out of the folders that the build can see.
    if os.path.isfile(path):
        yield path
    elif os.path.isdir(path) and not os.path.exists(path / "pyvenv.cfg"):
        for entry in sorted(path.iterdir()):
            yield from _files_under(entry)


def _is_authors_module(file: Path) -> bool:
    is_test = file.name.startswith("test_") or "tests" in file.parts
    return file.suffix in (".py", *NATIVE_SUFFIXES) and folders.is_authors(str(file)) and not is_test


def _installed_packages() -> dict[str, list[Path]]:
    """The folders and files in site-packages, by the name that imports them."""
    installed: dict[str, list[Path]] = {}
    for site in folders.SITE_PACKAGES:
        for entry in site.iterdir():
            if entry.suffix in ("", ".py", *NATIVE_SUFFIXES) and entry.name != "__pycache__":
                installed.setdefault(entry.name.partition(".")[0], []).append(entry)
    return installed


def _package_files(package: Path) -> list[Path]:
    return [file for file in _files_under(package) if file.suffix != ".pyi" and "tests" not in file.parts]


def _imported_names(file: Path) -> set[str]:
    if file.suffix != ".py":
        return set()
    return {name.decode() for name in IMPORTED_NAME.findall(file.read_bytes())}


def _strings_in(source: bytes) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
