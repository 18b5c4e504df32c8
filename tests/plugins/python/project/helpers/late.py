"""Is imported only by a name that is put together at run time."""

ANSWER = 42


def fail() -> None:
    raise KeyError("deep down")
