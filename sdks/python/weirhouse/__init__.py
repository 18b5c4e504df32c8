"""Write Weirhouse plugins in Python.

A plugin is one function, which turns each row of a Kafka stream into any number of rows for ClickHouse. Its
annotations are the whole declaration:

    @row
    class Hit:
        url: str

    @output(copy=["ts", "user_id"])
    class Visit:
        host: str

    @view
    def visit(hit: Hit, visits: list[Visit]) -> None:
        if "://" not in hit.url:
            raise Reject("url has no host")
        visits.append(Visit(host=hit.url.split("/")[2]))

A field of a row can have these types:

    bool, int, float                  Bool, integers and floats; see also `UInt64` and its like, below
    str, bytes                        String, Enum
    datetime, date                    DateTime in UTC, Date
    Decimal                           Decimal, with 9 digits after the point unless a `Kind` says otherwise
    UUID, IPv4Address, IPv6Address    UUID, IPv4, IPv6
    T | None                          Nullable
    list[T], dict[K, V]               Array, Map
    a dataclass                       Tuple

Reference data comes from the step's `files`, by `Table` and `File`, and `count` adds to a metric:

    PLANS = Table("plans", key="id", columns=["plan"])

    @view
    def bill(order: Order, bills: list[Bill]) -> None:
        customer = PLANS.get(order.customer_id)
        if customer is None:
            count("unknown_customers")
            return
        bills.append(Bill(plan=customer["plan"]))

In a unit test, `weirhouse.testing.FakeHost` supplies the files and keeps the counters.

Output must depend only on the config, the files and the row, since the same rows come again after a crash. So `random`,
`secrets`, `uuid.uuid4` and `os.urandom` differ for each row, but are the same whenever that row is run again. They can
be guessed, and make no secret.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar, dataclass_transform

from .counters import count
from .engines import Aggregating, Engine, KeepAll, Replacing, Suggestion
from .files import File, Table
from .host import FileError
from .kinds import Kind

__all__ = [
    "Aggregating",
    "File",
    "FileError",
    "KeepAll",
    "Kind",
    "Reject",
    "Replacing",
    "Table",
    "count",
    "output",
    "row",
    "view",
]

# Numbers of other sizes than a plain `int`, which is an Int64, and a plain `float`, which is a Float64.
Int8 = Annotated[int, Kind("int", 8)]
Int16 = Annotated[int, Kind("int", 16)]
Int32 = Annotated[int, Kind("int", 32)]
Int128 = Annotated[int, Kind("int", 128)]
Int256 = Annotated[int, Kind("int", 256)]
UInt8 = Annotated[int, Kind("uint", 8)]
UInt16 = Annotated[int, Kind("uint", 16)]
UInt32 = Annotated[int, Kind("uint", 32)]
UInt64 = Annotated[int, Kind("uint", 64)]
UInt128 = Annotated[int, Kind("uint", 128)]
UInt256 = Annotated[int, Kind("uint", 256)]
Float32 = Annotated[float, Kind("float", 32)]

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., None])

#: The functions that `view` has marked. A plugin builds only if there is exactly one.
views: list[Callable[..., None]] = []


class Reject(Exception):
    """Raise it to make the row a dead letter, with the exception's text as the reason.

    Whatever the view has appended for the row is dropped, and the other rows go on. Any other exception fails the whole
    batch, which the host then halves until it finds the row. That costs far more.
    """


@dataclass_transform()
def row(cls: type[T]) -> type[T]:
    """Make a class an input row, a tuple inside a row, or a config.

    Each field of an input row reads the stream's column of the same name, and no other column enters the sandbox.
    This is `dataclasses.dataclass` by another name, so any dataclass does as well.
    """
    return dataclasses.dataclass(cls)


@dataclass_transform()
def output(
    copy: Sequence[str] = (), *, engine: Engine | None = None, key: Sequence[str] = ()
) -> Callable[[type[T]], type[T]]:
    """Make a class an output row, as a dataclass. Each field fills the table's column of the same name.

    The host adds the `copy` columns from the input row. They need not enter the sandbox, so that is cheaper than
    passing their values through.

    `engine` and `key` tell `weirhouse ddl` what table to make, and change no row. `key` has the columns of its ORDER
    BY, and alone it means `KeepAll()`:

        @output(copy=["id"], engine=Replacing(version="updated_at"), key=["id"])
    """
    # `copy` is the class itself after a bare `@output`, and a string would be taken as a list of its letters.
    if isinstance(copy, str | type):
        raise TypeError('write @output() or @output(copy=["column"])')
    if isinstance(key, str):
        raise TypeError(f'write key=["{key}"]')

    def decorate(cls: Any) -> Any:
        cls.__copied__ = list(copy)
        cls.__suggestion__ = None
        row_class: Any = dataclasses.dataclass(cls)
        if engine is not None or key:
            computed = [field.name for field in dataclasses.fields(row_class)]
            cls.__suggestion__ = Suggestion(engine or KeepAll(), list(key))
            cls.__suggestion__.check(cls.__name__, [*copy, *computed])
        return row_class

    return decorate


def view(function: F) -> F:
    """Mark the plugin's function, which is called once for each row. It stays a plain function, so a test can call it.

    Its parameters may come in any order:

    - One annotated with a dataclass is the input row.
    - Each `list[Output]` is an output, named after the parameter. It starts empty for each row, and what it holds at
      the end is stored. Change it in place: a view that assigns to it, returns its rows, yields or is async is refused.
    - One named `config`, if there is one, takes the view's config. Annotate it with a dataclass, or with `dict`.
    """
    views.append(function)
    return function
