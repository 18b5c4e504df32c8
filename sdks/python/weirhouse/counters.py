"""Named counters, which appear in the host's metrics."""

import functools
import re

from . import host

MAX_AMOUNT = 2**64 - 1


def count(name: str, amount: int = 1) -> None:
    """Add to a counter, which appears in `/metrics` once the rows are stored, and in what `weirhouse try` prints.

    A name has 1 to 64 ASCII letters, digits and `_`, and a step has at most 64 names. Only the view counts: a call at
    the top level or in the config's class does nothing. What a row counted before it raised `Reject` stays counted.
    """
    _check_name(name)
    if not isinstance(amount, int):
        raise TypeError(
            f"counter {name} cannot add a {type(amount).__name__}; convert the amount with int() or round()"
        )
    if not 0 <= amount <= MAX_AMOUNT:
        raise ValueError(f"counter {name} cannot add {amount}; give an amount from 0 to 2**64 - 1")
    if host.current is not None:
        host.current.count(name, amount)


@functools.lru_cache(maxsize=64)
def _check_name(name: str) -> None:
    if not re.fullmatch("[A-Za-z0-9_]{1,64}", name):
        raise ValueError(f"{name!r} cannot name a counter; use 1 to 64 ASCII letters, digits and '_'")
