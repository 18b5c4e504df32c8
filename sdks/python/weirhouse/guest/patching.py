"""Swaps one of the interpreter's own functions for another."""

import sys


def replace_everywhere(original: object, replacement: object) -> None:
    """Rebind each global of each loaded module that is `original`.

    One function often has several names, as with `open` and `io.open`, and `from os import urandom` makes more.
    """
    for module in list(sys.modules.values()):
        namespace = getattr(module, "__dict__", {})
        for name, value in list(namespace.items()):
            if value is original:
                namespace[name] = replacement
