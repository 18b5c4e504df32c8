"""The conformance plugin in Python. plugins/python.rs asserts the line on which it crashes."""

import math
import random
import time
import uuid
from dataclasses import dataclass
from datetime import datetime

from weirhouse import File, Int16, Int32, Reject, Replacing, Table, UInt64, count, output, view


@dataclass
class Config:
    large_cents: int
    reference: bool = False

    def __post_init__(self) -> None:
        # Only one case has these files, so they cannot be declared at the top level.
        if self.reference:
            self.products = Table("products", key="sku", columns=["name", "pack"])
            self.prefix = File("prefix").read().decode()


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


@output(copy=["id"], engine=Replacing(version="cents"), key=["id", "sku"])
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


@output(copy=["id", "at"], key=["at", "id"])
class Large:
    pass


def use_reference(config: Config, order: Order, lines: list[Line]) -> None:
    count("orders")
    for item in order.items:
        product = config.products.get(item.sku)
        if product is None:
            count("unknown_cents", item.cents)
        else:
            lines.append(Line(config.prefix + product["name"], item.cents * int(product["pack"])))
    if order.coupon == "draw":
        lines.append(Line(str(uuid.uuid4()), 0))
        lines.append(Line(str(random.random()), 0))


@view
def each(config: Config, order: Order, lines: list[Line], echoes: list[Echo], large: list[Large]) -> None:
    if config.reference:
        use_reference(config, order, lines)
        return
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
