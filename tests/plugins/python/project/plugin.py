"""Many cases in one plugin, since a build is slow. Each input row names the case to run."""

import asyncio
import importlib
import os
import random
import secrets
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from random import gauss
from random import random as imported_random
from typing import Any

from weirhouse import Aggregating, File, Table, output, row, view

HERE = Path(__file__).parent
PLANS = Table("plans", key="id", columns=["plan"])
PLANS_FILE = File("plans")
OWN_GENERATOR = random.Random()
SYSTEM_GENERATOR = random.SystemRandom()


@row
class Case:
    name: str


@output(copy=["name"])
class Result:
    text: str


@output(copy=["name"], engine=Aggregating(sum=["total"]), key=["name"])
class Total:
    total: int


def in_zones() -> str:
    import zoneinfo

    noon = datetime(2024, 7, 1, 12, tzinfo=UTC)
    times = [noon.astimezone(zoneinfo.ZoneInfo(name)) for name in zoneinfo.available_timezones()]
    assert len(times) > 400
    return noon.astimezone(zoneinfo.ZoneInfo("Australia/Lord_Howe")).isoformat()


def from_packages() -> str:
    import greeter
    import speedy

    return f"{greeter.greet()} {speedy.KIND}"


def load(name: str) -> Any:
    """Import in a way that the build cannot see."""
    return importlib.import_module(name.replace(" ", ""))


def generate() -> Iterator[Result]:
    yield Result("lost")


TEXTS: dict[str, Callable[[], object]] = {
    "strptime": lambda: datetime.strptime("01/Feb/2024 +0100", "%d/%b/%Y %z").isoformat(),
    "zones": in_zones,
    "codecs": lambda: b"".join(["я".encode("koi8-r"), "あ".encode("shift_jis"), "ü.de".encode("idna")]).hex(),
    "standard": lambda: load("xml.dom.minidom").parseString("<a>b</a>").firstChild.firstChild.data,
    "own module": lambda: load("helpers.late").ANSWER,
    "packages": from_packages,
    "get_data": lambda: load("pkgutil").get_data("helpers", "inside.txt").decode().strip(),
    "beside": lambda: (HERE / "beside.txt").read_text().strip(),
    "relative": lambda: Path("beside.txt").read_text().strip(),
    "glob": lambda: sorted(path.name for path in HERE.glob("tables/*")),
    "version": lambda: load("importlib.metadata").version("greeter"),
    "lookup": lambda: (PLANS.get(7), PLANS.get(8), PLANS_FILE.columns()),
    "range": lambda: (PLANS_FILE.read(3, 4), PLANS_FILE.read(10), PLANS_FILE.read(99)),
    "seeded": lambda: random.Random(42).randrange(1000),
    # Each of these fails.
    "absent": lambda: load("lzma"),
    "unused": lambda: load("unused _tool"),
    "native": lambda: load("speedy._native"),
    "unnamed": lambda: (HERE / "weirhouse").with_suffix(".toml").read_text(),
    "write": lambda: (HERE / "beside.txt").write_text(""),
    "deep": lambda: load("helpers.late").fail(),
}

DRAWS: list[Callable[[], object]] = [
    uuid.uuid4,
    random.random,
    imported_random,
    OWN_GENERATOR.random,
    secrets.token_hex,
    lambda: os.urandom(8).hex(),
    lambda: gauss(0, 1),
    lambda: SYSTEM_GENERATOR.gauss(0, 1),
]


@view
def run(case: Case, results: list[Result], totals: list[Total]) -> Any:
    match case.name:
        case "draw":
            results += [Result(str(draw())) for draw in DRAWS]
        case "clear":
            results.append(Result("dropped"))
            results.clear()
            results.append(Result("kept"))
        case "return row":
            return Result("lost")
        case "return generator":
            return generate()
        case "return coroutine":
            return asyncio.sleep(0)
        case "wrong class":
            results.append(Total(1))
        case "wrong type":
            totals.append(Total("12"))
        case _:
            results.append(Result(str(TEXTS[case.name]())))
    return None
