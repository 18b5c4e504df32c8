"""Gives each row random numbers of its own, which do not depend on how the batch was cut.

The host's generator is seeded for a row only when that row first draws, so a row that draws nothing costs nothing.
"""

import os
import random
from collections.abc import Callable
from typing import Any

from .patching import replace_everywhere

SEED_BYTES = 32


class RowSeeds:
    """Knows the row that is being run, and stands in for `os.urandom`, on which `secrets` and `uuid` are built."""

    def __init__(self) -> None:
        #: The index of the row that the view is called for, or None outside the view.
        self.row: int | None = None
        self._batch = 0
        self._seeded_row: int | None = None
        self._urandom = os.urandom
        self._seed_host: Callable[[int], None] | None = None

    def install(self, seed_host: Callable[[int], None]) -> None:
        """Take over the standard library's sources. Call it before the author's code can import any by name."""
        self._seed_host = seed_host
        replace_everywhere(os.urandom, self.urandom)
        replace_everywhere(random.Random, RowRandom)
        random.SystemRandom.__bases__ = (RowRandom,)

        # The module's functions are the methods of one hidden generator, whose state would be saved by the build.
        hidden = vars(random)["_inst"]
        shared = SharedRandom()
        for function in list(vars(random).values()):
            if getattr(function, "__self__", None) is hidden:
                replace_everywhere(function, getattr(shared, function.__name__))
        replace_everywhere(hidden, shared)

    def end_batch(self) -> None:
        """The next batch's rows have the same indexes, and must be seeded again."""
        self.row = None
        self._seeded_row = None
        self._batch += 1

    def position(self) -> tuple[int, int | None]:
        """Differs for each call of the view."""
        return (self._batch, self.row)

    def urandom(self, size: int, /) -> bytes:
        if self._seed_host is not None and self.row is not None and self.row != self._seeded_row:
            self._seed_host(self.row)
            self._seeded_row = self.row
        return self._urandom(size)


SEEDS = RowSeeds()


class RowRandom(random.Random):
    """Stands in for `random.Random`. One that was given no seed takes a new one in each row that draws from it."""

    # Defaults on the class also serve a subclass that never calls `seed`.
    _has_own_seed = False
    _seeded_at: tuple[int, int | None] | None = None

    def seed(self, a: Any = None, version: int = 2) -> None:
        self._has_own_seed = a is not None
        self._seeded_at = None
        if a is not None:
            self._seeded_at = SEEDS.position()
            super().seed(a, version)

    def setstate(self, state: tuple[Any, ...]) -> None:
        self._has_own_seed = True
        self._seeded_at = SEEDS.position()
        super().setstate(state)

    def getstate(self) -> tuple[Any, ...]:
        self._follow_row()
        return super().getstate()

    def random(self) -> float:
        self._follow_row()
        return super().random()

    def getrandbits(self, k: int, /) -> int:
        self._follow_row()
        return super().getrandbits(k)

    def gauss(self, mu: float = 0.0, sigma: float = 1.0) -> float:
        # It makes two numbers at a time, and would give the second to the next row.
        self._follow_row()
        return super().gauss(mu, sigma)

    def _follow_row(self) -> None:
        position = SEEDS.position()
        if self._seeded_at != position and not self._keeps_its_sequence():
            self._seeded_at = position
            super().seed(int.from_bytes(SEEDS.urandom(SEED_BYTES)))

    def _keeps_its_sequence(self) -> bool:
        return self._has_own_seed


class SharedRandom(RowRandom):
    """The generator behind `random.random` and its like. `random.seed(42)` holds only until the row ends."""

    def _keeps_its_sequence(self) -> bool:
        return False
