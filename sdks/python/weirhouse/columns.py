"""Converts Python values to and from the contract's columns.

It works on a whole column at a time, so that a type is looked at once for each batch and not once for each value.
"""

import array
import dataclasses
import decimal
import types
import typing
from collections.abc import Iterator
from typing import Any

from .buffers import Column, pack_bits, pack_offsets, unpack_bits, unpack_offsets
from .integers import codec_for
from .kinds import KINDS, Kind

__all__ = ["Column", "Field", "Kind"]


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
        """Make this field's columns from its rows. A value that does not fit raises TypeError.

        `under_null` are the rows in which the enclosing struct is None. A member is None there too, even if it is not
        nullable.
        """
        null_rows: frozenset[int] = frozenset()
        if None in values:
            null_rows = frozenset(row for row, value in enumerate(values) if value is None)

        try:
            if not self.nullable and null_rows - under_null:
                raise TypeError("None is not allowed; annotate it as `… | None`")
            columns = self._write_ignoring_nulls(values, null_rows)
        except (TypeError, AttributeError, ArithmeticError, ValueError) as error:
            raise self._explain(error) from None

        if self.nullable and null_rows:
            validity = pack_bits([value is not None for value in values])
            columns[0] = columns[0]._replace(validity=validity)
        return columns

    def _write_ignoring_nulls(self, values: list[Any], null_rows: frozenset[int]) -> list[Column]:
        """A None still takes its place in the buffers, as a zero or as nothing."""
        match self.kind.name:
            case "boolean":
                flags = [False if value is None else value for value in values]
                return [Column(len(values), values=pack_bits(flags))]
            case "float":
                numbers = [0.0 if value is None else value for value in values]
                return [Column(len(values), values=array.array(self._float_type_code(), numbers).tobytes())]
            case "text":
                return [_join([b"" if value is None else value.encode() for value in values])]
            case "bytes":
                return [_join([b"" if value is None else value for value in values])]
            case "array":
                return self._write_collections([() if value is None else value for value in values])
            case "map":
                return self._write_collections([() if value is None else value.items() for value in values])
            case "struct":
                return self._write_structs(values, null_rows)
            case _:
                return [Column(len(values), values=codec_for(self.kind).encode(values))]

    def _write_collections(self, collections: list[Any]) -> list[Column]:
        column = Column(len(collections), offsets=pack_offsets(collections))
        items = [item for collection in collections for item in collection]
        return [column, *self.children[0].write(items)]

    def _write_structs(self, structs: list[Any], null_rows: frozenset[int]) -> list[Column]:
        columns = [Column(len(structs))]
        for index, member in enumerate(self.children):
            if self.cls:
                values = [None if struct is None else getattr(struct, member.name) for struct in structs]
            else:
                values = [None if pair is None else pair[index] for pair in structs]
            columns += member.write(values, null_rows)
        return columns

    def _float_type_code(self) -> str:
        return "f" if self.kind.value == 32 else "d"

    def _explain(self, error: Exception) -> TypeError:
        """Put an error in this field's terms. Each enclosing field does so in turn, which spells out the path."""
        if isinstance(error, decimal.Inexact):
            cause = "it has more digits than its scale"
        elif isinstance(error, AttributeError):
            # The value lacks a method or a member that the annotated type has.
            cause = f"it cannot take {type(error.obj).__name__} {error.obj!r:.40}; fix the value or the annotation"
        else:
            cause = str(error)

        if not self.name:
            return TypeError(cause)
        return TypeError(f"{self.name} ({self.kind.name}): {cause}")


def _join(rows: list[bytes]) -> Column:
    """Make a column of text or bytes."""
    return Column(len(rows), offsets=pack_offsets(rows), values=b"".join(rows))
