"""Reads and writes the kinds that are stored as integers: those, decimals, times, UUIDs and IP addresses."""

import dataclasses
import datetime as dt
import decimal
import ipaddress
import uuid
from collections.abc import Callable
from typing import Any, Literal

from .kinds import Kind

EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
EPOCH_ORDINAL = EPOCH.toordinal()
#: A datetime has microseconds.
MAX_TIME_DIGITS = 6

#: The most digits of a decimal that is stored in 16 bytes.
MAX_NARROW_PRECISION = 38
#: Has room for the widest decimal, and raises where it would have to round.
EXACT = decimal.Context(prec=100, traps=[decimal.Inexact, decimal.InvalidOperation])


@dataclasses.dataclass(frozen=True)
class IntegerCodec:
    """How the values of one kind are stored as integers."""

    #: The bytes that each row takes.
    width: int
    signed: bool
    byte_order: Literal["little", "big"] = "little"
    #: These two are None where the values are the integers themselves, which saves a call for each row.
    from_integer: Callable[[int], Any] | None = None
    to_integer: Callable[[Any], int] | None = None

    def decode(self, data: bytes) -> list[Any]:
        """Read a column's `values`."""
        width = self.width
        integers = [
            int.from_bytes(data[start : start + width], self.byte_order, signed=self.signed)
            for start in range(0, len(data), width)
        ]
        if self.from_integer is None:
            return integers
        return list(map(self.from_integer, integers))

    def encode(self, values: list[Any]) -> bytes:
        """Make a column's `values`, with zero for None. A value that does not fit raises an error."""
        encoded = []
        for value in values:
            if value is None:
                integer = 0
            elif self.to_integer is None:
                integer = value
            else:
                integer = self.to_integer(value)
            encoded.append(int.to_bytes(integer, self.width, self.byte_order, signed=self.signed))
        return b"".join(encoded)


def codec_for(kind: Kind) -> IntegerCodec:
    """Choose the codec for a kind that is stored as an integer."""
    match kind:
        case ("decimal", (precision, scale)):
            return _decimal_codec(precision, scale)
        case ("timestamp", digits):
            return _timestamp_codec(digits)
        case ("date", _):
            return IntegerCodec(4, signed=True, from_integer=_from_days, to_integer=_to_days)
        case ("uuid", _):
            return IntegerCodec(16, signed=False, byte_order="big", from_integer=_to_uuid, to_integer=_from_uuid)
        case ("ipv4", _):
            return IntegerCodec(4, signed=False, from_integer=ipaddress.IPv4Address, to_integer=int)
        case ("ipv6", _):
            return IntegerCodec(16, signed=False, byte_order="big", from_integer=ipaddress.IPv6Address, to_integer=int)
        case _:
            bits = kind.value
            return IntegerCodec(bits // 8, signed=kind.name == "int")


def _decimal_codec(precision: int, scale: int) -> IntegerCodec:
    limit = 10**precision

    def from_integer(integer: int) -> decimal.Decimal:
        return decimal.Decimal(integer).scaleb(-scale, EXACT)

    def to_integer(value: decimal.Decimal) -> int:
        scaled = EXACT.scaleb(value, scale)
        integer = int(EXACT.to_integral_exact(scaled))
        if abs(integer) >= limit:
            raise OverflowError(f"it has more than {precision} digits")
        return integer

    width = 16 if precision <= MAX_NARROW_PRECISION else 32
    return IntegerCodec(width, signed=True, from_integer=from_integer, to_integer=to_integer)


def _timestamp_codec(digits: int) -> IntegerCodec:
    tick = dt.timedelta(microseconds=10 ** (MAX_TIME_DIGITS - digits))

    def from_integer(ticks: int) -> dt.datetime:
        return EPOCH + ticks * tick

    def to_integer(time: dt.datetime) -> int:
        """A time with no zone is taken as UTC."""
        if not time.tzinfo:
            time = time.replace(tzinfo=dt.UTC)
        ticks, remainder = divmod(time - EPOCH, tick)
        if remainder:
            raise ValueError(f"it has more than {digits} digits after the second")
        return ticks

    return IntegerCodec(8, signed=True, from_integer=from_integer, to_integer=to_integer)


def _from_days(days: int) -> dt.date:
    return dt.date.fromordinal(EPOCH_ORDINAL + days)


def _to_days(date: dt.date) -> int:
    return date.toordinal() - EPOCH_ORDINAL


def _to_uuid(integer: int) -> uuid.UUID:
    return uuid.UUID(int=integer)


def _from_uuid(value: uuid.UUID) -> int:
    return value.int
