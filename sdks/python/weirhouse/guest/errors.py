"""Words an exception for the author, both during the build and in the sandbox."""

import linecache
import sys
import traceback
from pathlib import Path

from . import folders

NATIVE_SUFFIXES = (".so", ".pyd", ".dylib")
MAX_FRAMES = 20


def explain(error: BaseException) -> str:
    """Give an exception's text, and the lines of the author's code that led to it, innermost first."""
    lines = [_headline(error)]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        lines.append(f"  at {folders.shown(error.filename)}:{error.lineno}: {(error.text or '').strip()}")

    frames = list(traceback.walk_tb(error.__traceback__))
    for frame, line_number in reversed(frames):
        file = frame.f_code.co_filename
        # Of a package's lines, only the last one to run helps the author.
        is_wanted = folders.is_authors(file) or (folders.is_installed(file) and len(lines) == 1)
        if is_wanted and len(lines) <= MAX_FRAMES:
            source_line = linecache.getline(file, line_number).strip()
            lines.append(f"  in {frame.f_code.co_name} at {folders.shown(file)}:{line_number}: {source_line}")
    return "\n".join(lines)


def why_unavailable(error: BaseException) -> str | None:
    """Say why, if the error comes from a module that can never be imported in the sandbox.

    This looks at the error afterwards, and leaves the import alone, so that a package can still catch the ImportError
    and fall back on pure Python. Packages often raise an error of their own instead, so its causes count too.
    """
    cause: BaseException | None = error
    while isinstance(cause, ImportError):
        native_file = _native_file(cause)
        if native_file is not None:
            file = folders.shown(native_file)
            package = Path(file).parts[0].partition(".")[0]
            return (
                f"the package {package} needs the native extension {file}, and a plugin can run only pure Python; "
                "use a package that is pure Python, or write this step in Rust"
            )
        if isinstance(cause, ModuleNotFoundError) and cause.name in sys.stdlib_module_names:
            return (
                f"Python for WebAssembly lacks the standard module {cause.name.removeprefix('_')}; do without it, or "
                "write this step in Rust"
            )
        cause = cause.__cause__ or cause.__context__
    return None


def _headline(error: BaseException) -> str:
    reason = why_unavailable(error)
    if reason is not None:
        return f"ImportError: {reason}"

    text = error.msg if isinstance(error, SyntaxError) else str(error)
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        text += "; install it in the plugin's .venv, and import it by name somewhere in the plugin's code"
    return f"{type(error).__name__}: {text}"


def _native_file(error: ImportError) -> Path | None:
    """The compiled module that an import was after, if that is why it failed."""
    if error.path and error.path.endswith(NATIVE_SUFFIXES):
        return Path(error.path)
    if not error.name:
        return None

    # `from package import _native` has the last part here.
    member = getattr(error, "name_from", None)
    module = f"{error.name}.{member}" if member else error.name
    *packages, name = module.split(".")
    for root in [folders.PROJECT, *folders.SITE_PACKAGES]:
        for file in root.joinpath(*packages).glob(f"{name}.*"):
            if file.suffix in NATIVE_SUFFIXES:
                return file
    return None
