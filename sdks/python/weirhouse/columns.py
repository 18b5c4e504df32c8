"""Python values to and from the contract's columns, a whole column at a time."""

import array
import dataclasses
import datetime as dt
import decimal
import ipaddress
import itertools
import types
import typing
import uuid
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple


class Kind(NamedTuple):
    """A `kind` of wit/plugin.wit, as in `Annotated[Decimal, Kind("decimal", (18, 2))]`."""

    name: str
    value: Any = None


class Column(NamedTuple):
    len: int
    validity: bytes
    offsets: bytes
    values: bytes


EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
MICROSECOND = dt.timedelta(microseconds=1)
EXACT = decimal.Context(prec=100, traps=[decimal.Inexact, decimal.InvalidOperation])
KINDS: dict[Any, Kind] = {
    bool: Kind("boolean"),
    int: Kind("int", 64),
    float: Kind("float", 64),
    str: Kind("text"),
    bytes: Kind("bytes"),
    dt.datetime: Kind("timestamp", 6),
    dt.date: Kind("date"),
    decimal.Decimal: Kind("decimal", (38, 9)),
    uuid.UUID: Kind("uuid"),
    ipaddress.IPv4Address: Kind("ipv4"),
    ipaddress.IPv6Address: Kind("ipv6"),
}
Convert = Callable[[Any], Any]


def as_number(kind: Kind) -> tuple[int, bool, Convert | None, Convert | None]:
    """A kind that is stored as an integer: its bytes, whether it is signed, and the ways from and to that integer."""
    match kind:
        case ("decimal", (precision, scale)):
            return (
                16 if precision <= 38 else 32,
                True,
                lambda number: decimal.Decimal(number).scaleb(-scale, EXACT),
                lambda value: int(EXACT.to_integral_exact(EXACT.scaleb(value, scale))),
            )
        case ("timestamp", _):
            return (
                8,
                True,
                lambda number: EPOCH + number * MICROSECOND,
                lambda value: ((value if value.tzinfo else value.replace(tzinfo=dt.UTC)) - EPOCH) // MICROSECOND,
            )
        case ("date", _):
            first = EPOCH.toordinal()
            return 4, True, lambda number: dt.date.fromordinal(first + number), lambda value: value.toordinal() - first
        case ("uuid", _):
            return 16, False, lambda number: uuid.UUID(int=number), lambda value: value.int
        case ("ipv4", _):
            return 4, False, ipaddress.IPv4Address, int
        case ("ipv6", _):
            return 16, False, ipaddress.IPv6Address, int
    return kind.value // 8, kind.name == "int", None, None


def unpack(bits: bytes, count: int) -> list[bool]:
    return [bits[row >> 3] >> (row & 7) & 1 == 1 for row in range(count)]


def pack(flags: list[Any]) -> bytes:
    bits = bytearray((len(flags) + 7) // 8)
    for row, flag in enumerate(flags):
        if flag not in (True, False):
            raise TypeError(f"{flag!r} is not a bool")
        bits[row >> 3] |= flag << (row & 7)
    return bytes(bits)


def offsets(items: list[Any]) -> bytes:
    return array.array("I", itertools.accumulate(map(len, items), initial=0)).tobytes()


@dataclasses.dataclass
class Field:
    name: str
    kind: Kind
    nullable: bool = False
    children: list["Field"] = dataclasses.field(default_factory=list)
    #: The dataclass of a struct. A map's entry has none, and is a pair.
    cls: Any = None

    @staticmethod
    def of(name: str, hint: Any) -> "Field":
        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        if origin is typing.Annotated and isinstance(arguments[1], Kind):
            return Field(name, arguments[1])
        if origin in (typing.Union, types.UnionType) and len(arguments) == 2 and types.NoneType in arguments:
            inner = arguments[arguments[0] is types.NoneType]
            return dataclasses.replace(Field.of(name, inner), nullable=True)
        if origin is list:
            return Field(name, Kind("array"), children=[Field.of("", arguments[0])])
        if origin is dict:
            entry = Field("", Kind("struct", 2), children=[Field.of("", part) for part in arguments])
            return Field(name, Kind("map"), children=[entry])
        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            hints = typing.get_type_hints(hint, include_extras=True)
            members = [Field.of(member.name, hints[member.name]) for member in dataclasses.fields(hint)]
            return Field(name, Kind("struct", len(members)), children=members, cls=hint)
        if hint not in KINDS:
            names = ", ".join(known.__name__ for known in KINDS)
            raise TypeError(f"{name}: {hint} cannot be a column; use {names}, list[T], dict[K, V] or a dataclass")
        return Field(name, KINDS[hint])

    def flatten(self) -> list["Field"]:
        return [self, *(field for child in self.children for field in child.flatten())]

    def read(self, columns: Iterator[Any]) -> list[Any]:
        """Take this field's columns, and return its rows."""
        column = next(columns)
        values = self._read_values(column, [child.read(columns) for child in self.children])
        if not column.validity:
            return values
        return [value if valid else None for value, valid in zip(values, unpack(column.validity, column.len))]

    def _read_values(self, column: Any, children: list[list[Any]]) -> list[Any]:
        data, spans = column.values, itertools.pairwise(memoryview(column.offsets).cast("I"))
        match self.kind.name:
            case "boolean":
                return unpack(data, column.len)
            case "float":
                return array.array("f" if self.kind.value == 32 else "d", data).tolist()
            case "text":
                return [data[start:end].decode() for start, end in spans]
            case "bytes":
                return [data[start:end] for start, end in spans]
            case "array":
                return [children[0][start:end] for start, end in spans]
            case "map":
                return [dict(children[0][start:end]) for start, end in spans]
            case "struct" if not children:
                return [self.cls() for _ in range(column.len)]
            case "struct":
                return list(map(self.cls, *children) if self.cls else zip(*children))
        width, signed, from_number, _ = as_number(self.kind)
        order: Any = "big" if self.kind.name in ("uuid", "ipv6") else "little"
        numbers = [int.from_bytes(data[at : at + width], order, signed=signed) for at in range(0, len(data), width)]
        return list(map(from_number, numbers)) if from_number else numbers

    def write(self, values: list[Any], under_null: frozenset[int] = frozenset()) -> list[Column]:
        """The columns for these rows. `under_null` are those in a struct that is None."""
        nulls = frozenset(row for row, value in enumerate(values) if value is None) if None in values else under_null
        try:
            if not self.nullable and nulls - under_null:
                raise TypeError("None is not allowed; annotate it as `… | None`")
            ends, data, children = self._write_values(values, nulls)
        except (TypeError, AttributeError, ArithmeticError, ValueError) as error:
            cause = "it has more digits than its scale" if isinstance(error, decimal.Inexact) else error
            if isinstance(error, AttributeError):
                cause = f"it cannot take {type(error.obj).__name__} {error.obj!r:.40}; mend the value or the annotation"
            raise TypeError(f"{self.name} ({self.kind.name}): {cause}" if self.name else cause) from None
        validity = pack([value is not None for value in values]) if self.nullable and nulls else b""
        return [Column(len(values), validity, ends, data), *children]

    def _write_values(self, values: list[Any], nulls: frozenset[int]) -> tuple[bytes, bytes, list[Column]]:
        match self.kind.name:
            case "boolean":
                return b"", pack([value is not None and value for value in values]), []
            case "float":
                code = "f" if self.kind.value == 32 else "d"
                return b"", array.array(code, [0.0 if value is None else value for value in values]).tobytes(), []
            case "text" | "bytes":
                text = self.kind.name == "text"
                parts = [b"" if value is None else value.encode() if text else value for value in values]
                return offsets(parts), b"".join(parts), []
            case "array" | "map":
                pairs = self.kind.name == "map"
                parts = [() if value is None else value.items() if pairs else value for value in values]
                return offsets(parts), b"", self.children[0].write([item for part in parts for item in part])
            case "struct":
                columns = []
                for at, child in enumerate(self.children):
                    rows = [None if it is None else getattr(it, child.name) if self.cls else it[at] for it in values]
                    columns += child.write(rows, nulls)
                return b"", b"", columns
        width, signed, _, to_number = as_number(self.kind)
        order: Any = "big" if self.kind.name in ("uuid", "ipv6") else "little"
        numbers = (0 if value is None else to_number(value) if to_number else value for value in values)
        return b"", b"".join([int.to_bytes(number, width, order, signed=signed) for number in numbers]), []
