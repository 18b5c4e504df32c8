"""The contract's kinds of value, and which one each of Python's scalar types stands for."""

import datetime as dt
import decimal
import ipaddress
import uuid
from typing import Any, NamedTuple


class Kind(NamedTuple):
    """A `kind` of wit/plugin.wit. Annotate a type with one to choose how it is stored.

    For example, `Annotated[Decimal, Kind("decimal", (18, 2))]` has 18 digits, of which 2 are after the point.
    """

    #: The name of the variant's case, such as "uint".
    name: str
    #: What that case carries, such as a number of bits, if it carries anything.
    value: Any = None


#: The kind of each type that is not annotated with one.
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
