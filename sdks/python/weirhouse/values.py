"""Which Python values each kind of column takes, and what to tell the author about any other."""

import collections
import datetime as dt
import decimal
import ipaddress
import uuid
from collections.abc import Mapping, Sized
from typing import Any, NamedTuple, SupportsFloat

from .kinds import Kind

QUOTED_CHARACTERS = 40


class ColumnError(TypeError):
    """A value that its column cannot take. Each enclosing field adds to `path` as the error passes through it."""

    def __init__(self, holds: str, value: Any, cure: str) -> None:
        super().__init__(f"it holds {holds}, and cannot take {describe(value)}; {cure}")
        #: From the row down to the value, as in `.items[].cents`.
        self.path = ""


class Rule(NamedTuple):
    """What one kind of column takes."""

    #: The type that stands for the kind in an annotation.
    annotation: str
    types: tuple[type, ...]
    #: Makes such a value from another.
    conversion: str


RULES = {
    "boolean": Rule("bool", (int,), "a comparison"),
    "int": Rule("int", (int,), "int() or round()"),
    "uint": Rule("int", (int,), "int() or round()"),
    "float": Rule("float", (SupportsFloat,), "float()"),
    "text": Rule("str", (str, collections.UserString), "str(), or .decode() for bytes"),
    "bytes": Rule("bytes", (bytes, bytearray, memoryview), ".encode() or bytes()"),
    "timestamp": Rule("datetime", (dt.datetime,), "datetime.fromisoformat(), .fromtimestamp() or .combine()"),
    "date": Rule("date", (dt.date,), "date.fromisoformat()"),
    "decimal": Rule("Decimal", (decimal.Decimal, int), "Decimal(str(value))"),
    "uuid": Rule("UUID", (uuid.UUID,), "UUID()"),
    "ipv4": Rule("IPv4Address", (ipaddress.IPv4Address, int), "IPv4Address()"),
    "ipv6": Rule("IPv6Address", (ipaddress.IPv6Address, int), 'IPv6Address(), with "::ffff:" before an IPv4 address'),
    "array": Rule("list", (Sized,), "list(), or [value] for one item"),
    "map": Rule("dict", (Mapping,), "dict()"),
}


def describe(value: Any) -> str:
    """Give a value's type, and the start of its text."""
    if value is None:
        return "None"
    name = type(value).__name__
    try:
        text = repr(value)
    except ValueError:
        # Python refuses to print an integer of thousands of digits.
        text = "…"
    # An address says nothing, and differs from run to run.
    if " at 0x" in text:
        return name
    if len(text) > QUOTED_CHARACTERS:
        text = text[:QUOTED_CHARACTERS] + "…"
    if text.startswith(f"{name}("):
        return text
    return f"{name} {text}"


def takes(kind: Kind, value_type: type) -> bool:
    """Whether a column of this kind, which is not a struct, takes values of this type."""
    # Both have a length, but an array would get the letters of a str, and only the keys of a mapping.
    if kind.name == "array" and issubclass(value_type, str | Mapping):
        return False
    return issubclass(value_type, RULES[kind.name].types)


def wrong_type(kind: Kind, value: Any) -> ColumnError:
    """The error for a value whose type the kind does not take."""
    rule = RULES[kind.name]
    return ColumnError(rule.annotation, value, f"change the field's annotation, or convert it with {rule.conversion}")


def out_of_range(kind: Kind, value: Any) -> ColumnError:
    """The error for a value of the right type that the kind has no room for."""
    wider = "raise Reject for the row, or annotate the field with a type that has room for it"
    match kind:
        case ("int", bits):
            return ColumnError(f"Int{bits}, from {-(2 ** (bits - 1))} to {2 ** (bits - 1) - 1}", value, wider)
        case ("uint", bits):
            return ColumnError(f"UInt{bits}, from 0 to {2**bits - 1}", value, wider)
        case ("float", bits):
            return ColumnError(f"Float{bits}", value, wider)
        case ("decimal", (precision, scale)):
            holds = f"finite decimals of {precision} digits, {scale} of them after the point"
            cure = f'round it with round(value, {scale}), or annotate the field with a wider Kind("decimal", …)'
            return ColumnError(holds, value, cure)
        case ("timestamp", digits):
            holds = f"times with {digits} digits after the second"
            return ColumnError(holds, value, "round it with .replace(microsecond=…), or annotate the field as datetime")
        case ("text", _):
            cure = 'replace its lone surrogate with value.encode(errors="replace").decode()'
            return ColumnError("UTF-8", value, cure)
        case _:
            return wrong_type(kind, value)
