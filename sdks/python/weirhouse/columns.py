"""Converts Python values to and from the contract's columns.

It works on a whole column at a time, so that a type is looked at once for each batch and not once for each value.
"""

import array
import dataclasses
import math
import types
import typing
from collections.abc import Iterator
from typing import Any

from .buffers import Column, pack_bits, pack_offsets, unpack_bits, unpack_offsets
from .integers import MAX_TIME_DIGITS, codec_for
from .kinds import KINDS, Kind
from .values import RULES, ColumnError, out_of_range, takes, wrong_type

__all__ = ["Column", "Field", "Kind"]

#: What writing a value of the right type raises if there is no room for it.
RANGE_ERRORS = (ArithmeticError, ValueError)
#: What an error calls the two halves of a map, as ClickHouse does.
MAP_PATHS = (".keys", ".values")


@dataclasses.dataclass
class Field:
    """A `field` of wit/plugin.wit, with its children. It takes one column, and those of its children follow."""

    name: str
    kind: Kind
    nullable: bool = False
    children: list["Field"] = dataclasses.field(default_factory=list)
    #: The dataclass of a struct. A map's entry has none, and is a pair.
    cls: Any = None

    @staticmethod
    def of(name: str, hint: Any) -> "Field":
        """Make the field for a type annotation. One that no column can hold raises TypeError."""
        origin = typing.get_origin(hint)
        arguments = typing.get_args(hint)

        if origin is typing.Annotated and isinstance(arguments[1], Kind):
            _check_kind(name, arguments[1])
            return Field(name, arguments[1])

        if origin in (typing.Union, types.UnionType) and len(arguments) == 2 and types.NoneType in arguments:
            [inner] = [argument for argument in arguments if argument is not types.NoneType]
            return dataclasses.replace(Field.of(name, inner), nullable=True)

        if origin is list:
            item = Field.of("", arguments[0])
            return Field(name, Kind("array"), children=[item])

        if origin is dict:
            key_and_value = [Field.of("", argument) for argument in arguments]
            entry = Field("", Kind("struct", 2), children=key_and_value)
            return Field(name, Kind("map"), children=[entry])

        if isinstance(hint, type) and dataclasses.is_dataclass(hint):
            hints = typing.get_type_hints(hint, include_extras=True)
            members = [Field.of(member.name, hints[member.name]) for member in dataclasses.fields(hint)]
            return Field(name, Kind("struct", len(members)), children=members, cls=hint)

        if hint not in KINDS:
            scalars = ", ".join(scalar.__name__ for scalar in KINDS)
            raise TypeError(f"{name}: {hint} cannot be a column; use {scalars}, list[T], dict[K, V] or a dataclass")
        return Field(name, KINDS[hint])

    def flatten(self) -> list["Field"]:
        """List this field and its descendants, depth first, as a schema has them."""
        fields = [self]
        for child in self.children:
            fields += child.flatten()
        return fields

    def read(self, columns: Iterator[Any]) -> list[Any]:
        """Take this field's columns from the iterator, and return its rows."""
        column = next(columns)
        rows_by_child = [child.read(columns) for child in self.children]
        rows = self._read_ignoring_nulls(column, rows_by_child)
        if not column.validity:
            return rows

        validity = unpack_bits(column.validity, column.len)
        return [value if is_valid else None for value, is_valid in zip(rows, validity)]

    def _read_ignoring_nulls(self, column: Column, rows_by_child: list[list[Any]]) -> list[Any]:
        data = column.values
        spans = unpack_offsets(column.offsets)
        match self.kind.name:
            case "boolean":
                return unpack_bits(data, column.len)
            case "float":
                return array.array(self._float_type_code(), data).tolist()
            case "text":
                return [data[start:end].decode() for start, end in spans]
            case "bytes":
                return [data[start:end] for start, end in spans]
            case "array":
                [items] = rows_by_child
                return [items[start:end] for start, end in spans]
            case "map":
                [entries] = rows_by_child
                return [dict(entries[start:end]) for start, end in spans]
            case "struct" if not rows_by_child:
                return [self.cls() for _ in range(column.len)]
            case "struct" if self.cls:
                return list(map(self.cls, *rows_by_child))
            case "struct":
                return list(zip(*rows_by_child))
            case _:
                return codec_for(self.kind).decode(data)

    def write(self, values: list[Any], under_null: frozenset[int] = frozenset()) -> list[Column]:
        """Make this field's columns from its rows. A value that does not fit raises `ColumnError`.

        `under_null` are the rows in which the enclosing struct is None. A member is None there too, even if it is not
        nullable.
        """
        value_types = set(map(type, values))
        null_rows: frozenset[int] = frozenset()
        if types.NoneType in value_types:
            value_types.remove(types.NoneType)
            null_rows = frozenset(row for row, value in enumerate(values) if value is None)
        if not self.nullable and null_rows - under_null:
            raise self._wrong_type(None)

        refused_types = {value_type for value_type in value_types if not self._takes(value_type)}
        if refused_types:
            raise self._wrong_type(next(value for value in values if type(value) in refused_types))

        columns = self._write_ignoring_nulls(values, null_rows)
        if self.nullable and null_rows:
            validity = pack_bits([value is not None for value in values])
            columns[0] = columns[0]._replace(validity=validity)
        return columns

    def _takes(self, value_type: type) -> bool:
        if self.kind.name != "struct":
            return takes(self.kind, value_type)
        if self.cls is None or issubclass(value_type, self.cls):
            return True
        # Any object with the right attributes will do, unless it was made for another output.
        is_output_class = hasattr(value_type, "__copied__")
        return bool(self.children) and not (is_output_class and hasattr(self.cls, "__copied__"))

    def _wrong_type(self, value: Any) -> ColumnError:
        if self.kind.name == "struct":
            name = self.cls.__name__
            members = ", ".join(f"{member.name}=…" for member in self.children)
            return ColumnError(name, value, f"write {name}({members})")
        if value is None:
            annotation = RULES[self.kind.name].annotation
            return ColumnError(annotation, None, "give it a value, or add `| None` to the field's annotation")
        return wrong_type(self.kind, value)

    def _write_ignoring_nulls(self, values: list[Any], null_rows: frozenset[int]) -> list[Column]:
        """A None still takes its place in the buffers, as a zero or as nothing."""
        match self.kind.name:
            case "array":
                return self._write_collections([() if value is None else value for value in values], "[]")
            case "map":
                return self._write_collections([() if value is None else value.items() for value in values], "")
            case "struct":
                return self._write_structs(values, null_rows)

        try:
            return [self._write_scalars(values)]
        except RANGE_ERRORS:
            at_fault = next(value for value in values if not self._has_room_for(value))
            raise out_of_range(self.kind, at_fault) from None

    def _has_room_for(self, value: Any) -> bool:
        try:
            self._write_scalars([value])
        except RANGE_ERRORS:
            return False
        return True

    def _write_scalars(self, values: list[Any]) -> Column:
        match self.kind.name:
            case "boolean":
                flags = [False if value is None else value for value in values]
                return Column(len(values), values=pack_bits(flags))
            case "float":
                return self._write_floats([0.0 if value is None else value for value in values])
            case "text":
                return _join([b"" if value is None else value.encode() for value in values])
            case "bytes":
                return _join([b"" if value is None else bytes(value) for value in values])
            case _:
                return Column(len(values), values=codec_for(self.kind).encode(values))

    def _write_floats(self, numbers: list[Any]) -> Column:
        packed = array.array(self._float_type_code(), numbers)
        # `array` turns a number that is too large into an infinity.
        if any(map(math.isinf, packed)):
            for number, stored in zip(numbers, packed):
                if math.isinf(stored) and number != stored:
                    raise OverflowError("it is too large")
        return Column(len(numbers), values=packed.tobytes())

    def _write_collections(self, collections: list[Any], path: str) -> list[Column]:
        column = Column(len(collections), offsets=pack_offsets(collections))
        items = [item for collection in collections for item in collection]
        return [column, *self.children[0]._write_as_child(path, items, frozenset())]

    def _write_structs(self, structs: list[Any], null_rows: frozenset[int]) -> list[Column]:
        columns = [Column(len(structs))]
        for index, member in enumerate(self.children):
            if self.cls:
                path = f".{member.name}"
                values = self._values_of_member(structs, member.name)
            else:
                path = MAP_PATHS[index]
                values = [pair[index] for pair in structs]
            columns += member._write_as_child(path, values, null_rows)
        return columns

    def _values_of_member(self, structs: list[Any], name: str) -> list[Any]:
        try:
            return [None if struct is None else getattr(struct, name) for struct in structs]
        except AttributeError:
            at_fault = next(struct for struct in structs if struct is not None and not hasattr(struct, name))
            raise self._wrong_type(at_fault) from None

    def _write_as_child(self, path: str, values: list[Any], under_null: frozenset[int]) -> list[Column]:
        try:
            return self.write(values, under_null)
        except ColumnError as error:
            error.path = path + error.path
            raise

    def _float_type_code(self) -> str:
        return "f" if self.kind.value == 32 else "d"


def _check_kind(name: str, kind: Kind) -> None:
    if kind.name not in RULES:
        raise TypeError(f"{name}: Python has no type for the kind {kind.name!r}; use one of {', '.join(RULES)}")
    if kind.name == "timestamp" and kind.value > MAX_TIME_DIGITS:
        raise TypeError(f"{name}: a datetime has only {MAX_TIME_DIGITS} digits after the second; ask for no more")


def _join(rows: list[bytes]) -> Column:
    """Make a column of text or bytes."""
    return Column(len(rows), offsets=pack_offsets(rows), values=b"".join(rows))
