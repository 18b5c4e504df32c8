"""The conformance plugin in Python. plugins/authoring.rs asserts the line on which it crashes."""

import math
import random
import time
from dataclasses import dataclass
from datetime import datetime

from weirhouse import Int16, Int32, Reject, UInt64, output, view


@dataclass
class Config:
    large_cents: int


@dataclass
class Item:
    sku: str
    cents: UInt64


@dataclass
class Order:
    at: datetime
    paid: bool
    coupon: str | None
    blob: bytes
    weight: float
    tags: dict[str, Int32]
    grid: list[list[Int16 | None]]
    items: list[Item]


@output(copy=["id"])
class Line:
    sku: str
    cents: UInt64


@dataclass
class Coupon:
    code: str


@output()
class Echo:
    seconds: int
    paid: bool
    coupon: Coupon | None
    blob: bytes
    weight: float
    tags: dict[str, Int32]
    grid: list[list[Int16 | None]]


@output(copy=["id", "at"])
class Large:
    pass


@view
def each(config: Config, order: Order, lines: list[Line], echoes: list[Echo], large: list[Large]) -> None:
    if order.coupon == "crash":
        raise ValueError("told to crash")
    for item in order.items:
        if not item.sku:
            raise Reject("an item has no sku")
        lines.append(Line(item.sku.upper(), item.cents))
    # WASI's clocks, random numbers and stdio all work.
    print(f"saw {len(order.items)} items", time.time(), time.monotonic(), random.SystemRandom().random())
    coupon = None if order.coupon is None else Coupon(order.coupon)
    seconds = math.floor(order.at.timestamp())
    echoes.append(Echo(seconds, order.paid, coupon, order.blob, order.weight, order.tags, order.grid))
    if sum(item.cents for item in order.items) >= config.large_cents:
        large.append(Large())
