"""Loads plugin.py during the build, and tells `weirhouse plugin build` how that went."""

import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from .. import views
from ..signature import Signature
from . import folders
from .errors import explain
from .filesystem import MemoryFileSystem
from .late_imports import run_late_imports
from .packing import Packer

# The compiler wraps an error in a traceback of its own, and hides all output otherwise. So errors and notes are
# written to files, which `weirhouse plugin build` reads.
ERROR_FILE = folders.PROJECT / "__pycache__/weirhouse-error.txt"
NOTES_FILE = folders.PROJECT / "__pycache__/weirhouse-notes.txt"

NO_ZONES = "warning: this machine has no time zones, so zoneinfo will find none; run .venv/bin/pip install tzdata"


class Plugin(NamedTuple):
    """The author's view."""

    function: Callable[..., Any]
    signature: Signature


def load_plugin(memory: MemoryFileSystem) -> Plugin:
    """Import plugin.py, check its view, and fill `memory` with the files that it may need."""
    try:
        return _load_plugin(memory)
    except BaseException as error:
        _report(ERROR_FILE, [explain(error)])
        raise


def _load_plugin(memory: MemoryFileSystem) -> Plugin:
    # A relative path then means what it does in the author's unit tests.
    os.chdir(folders.PROJECT)
    zones = _set_up_zones()

    importlib.import_module("plugin")
    if len(views) != 1:
        raise TypeError(f"plugin.py needs exactly one function marked @view, and has {len(views)}")
    plugin = Plugin(views[0], Signature.of(views[0]))

    notes = run_late_imports()
    notes += Packer(memory).pack(zones)
    if zones is None and any(b"zoneinfo" in Path(file).read_bytes() for file in folders.authors_modules()):
        notes.append(NO_ZONES)
    _report(NOTES_FILE, notes)

    # Instances share the saved memory until they write to it, and a collection writes to each object that it visits.
    gc.collect()
    gc.freeze()
    return plugin


def _set_up_zones() -> Path | None:
    """Point `zoneinfo` at the package `tzdata`, whose version the author can pin, or else at the machine's zones."""
    # Its C half keeps the `open` that it first finds, so it must not be imported before `MemoryFileSystem.install`.
    import zoneinfo

    if folders.SYSTEM_ZONES is not None:
        sys.path.remove(str(folders.SYSTEM_ZONES))

    packaged = [site / "tzdata/zoneinfo" for site in folders.SITE_PACKAGES]
    zones = next((folder for folder in packaged if folder.is_dir()), folders.SYSTEM_ZONES)
    if zones is not None:
        zoneinfo.reset_tzpath([str(zones)])
    return zones


def _report(file: Path, lines: list[str]) -> None:
    # In a folder that cannot be written to, the compiler's own report has to do.
    with contextlib.suppress(OSError):
        file.parent.mkdir(exist_ok=True)
        file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", errors="replace")
