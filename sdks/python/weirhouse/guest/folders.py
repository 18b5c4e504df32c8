"""Where the build finds things. componentize-py shows each folder that it is given as `/0`, `/1` and so on."""

import dataclasses
import sys
from pathlib import Path
from types import ModuleType

SDK = Path(__file__).parent.parent
PROJECT = SDK.parent
# Not every module will do here: those that the interpreter starts with have a path that does not exist.
STANDARD_LIBRARY = Path(dataclasses.__file__).parent

_GIVEN = [Path(entry) for entry in sys.path if entry.removeprefix("/").isdigit()]
#: The build machine's time zones, which `weirhouse plugin build` gives if it finds them.
SYSTEM_ZONES = next((folder for folder in _GIVEN if (folder / "Etc/UTC").is_file()), None)
SITE_PACKAGES = [folder for folder in _GIVEN if folder not in (PROJECT, SYSTEM_ZONES)]


def is_authors(file: str) -> bool:
    """Whether a file is in the plugin's folder, and no part of the SDK."""
    path = Path(file)
    return path.is_relative_to(PROJECT) and not path.is_relative_to(SDK) and path.name != "weirhouse_guest.py"


def is_installed(file: str) -> bool:
    """Whether a file belongs to a package that pip has installed."""
    return any(Path(file).is_relative_to(folder) for folder in SITE_PACKAGES)


def shown(file: str | Path) -> str:
    """A path as the author knows it: from the plugin's folder, or from site-packages."""
    for folder in [PROJECT, *SITE_PACKAGES]:
        if Path(file).is_relative_to(folder):
            return str(Path(file).relative_to(folder))
    return str(file)


def authors_modules() -> dict[str, ModuleType]:
    """The author's modules that have been imported, by their files."""
    modules = {}
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and file.endswith(".py") and is_authors(file):
            modules[file] = module
    return modules
