"""Exports the function in plugin.py as the contract's `view`.

`weirhouse plugin build` compiles this module. It runs the top level once, and saves the interpreter's memory as the
plugin. So that code can read files, and its errors fail the build. Only the methods of `View` run in the sandbox.
"""

import importlib
import json
import sys
import traceback
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any

from componentize_py_types import Err
from wit_world.exports import view as wit

from weirhouse import Kind, Reject, views
from weirhouse.columns import Column, Field
from weirhouse.signature import Signature


def only_view() -> Callable[..., None]:
    """Find the function that plugin.py has marked."""
    if len(views) != 1:
        raise TypeError(f"plugin.py needs exactly one function marked @view, and has {len(views)}")
    return views[0]


def read_sources(folder: Path) -> dict[str, list[str]]:
    """Read the lines of each of the author's modules, by its path. The sandbox has no files to quote them from."""
    sources = {}
    for module in list(sys.modules.values()):
        file = str(getattr(module, "__file__", ""))
        if Path(file).parent == folder and file != __file__:
            sources[file] = Path(file).read_text().splitlines()
    return sources


PLUGIN_MODULE = importlib.import_module("plugin")
FUNCTION = only_view()
SOURCES = read_sources(Path(PLUGIN_MODULE.__file__ or "").parent)
SIGNATURE = Signature.of(FUNCTION)


def explain(error: Exception) -> str:
    """Give an exception's text, and the lines of the author's code that led to it, innermost first."""
    lines = [f"{type(error).__name__}: {error}"]
    frames = list(traceback.walk_tb(error.__traceback__))
    for frame, line_number in reversed(frames):
        file = frame.f_code.co_filename
        if file in SOURCES:
            source_line = SOURCES[file][line_number - 1].strip()
            lines.append(f"  in {frame.f_code.co_name} at {Path(file).name}:{line_number}: {source_line}")
    return "\n".join(lines)


def to_wit_kind(kind: Kind) -> Any:
    """The bindings have a class for each case of the variant, such as `Kind_Uint`."""
    case_class = getattr(wit, f"Kind_{kind.name.capitalize()}")
    if kind.value is None:
        return case_class()
    return case_class(kind.value)


def to_wit_schema(row: Field) -> list[Any]:
    """A schema has the fields of a row's members, and none for the row's own struct."""
    members = row.flatten()[1:]
    return [wit.Field(field.name, to_wit_kind(field.kind), field.nullable) for field in members]


def read_rows(batch: Any) -> list[Any]:
    """Make an instance of the input's dataclass for each row of a batch."""
    columns = [Column(batch.len), *batch.columns]
    return SIGNATURE.input_row.read(iter(columns))


class PendingOutput:
    """What one output has been given during a batch."""

    def __init__(self, row: Field) -> None:
        self._row = row
        #: The list that the view appends to.
        self.rows: list[Any] = []
        #: The input row behind each of `rows`.
        self.origins: list[int] = []

    def to_wit_rows(self) -> Any:
        member_columns = self._row.write(self.rows)[1:]
        batch = wit.Batch(len(self.rows), [wit.Column(*column) for column in member_columns])
        return wit.Rows(batch, self.origins)


class View:
    """The contract's `view`, which componentize-py finds by this name. Raising `Err` returns the call's error."""

    #: On the class, so that it lasts from `configure` to `transform` whichever objects they are called on.
    config_arguments: typing.ClassVar[dict[str, Any]] = {}

    def configure(self, config: str, source: list[Any]) -> Any:
        settings = json.loads(config)
        try:
            View.config_arguments = SIGNATURE.config_arguments(settings)
        except Exception as error:
            raise Err(f"its `config` is wrong: {explain(error)}") from error

        outputs = []
        for name, row in SIGNATURE.output_rows.items():
            copied = getattr(row.cls, "__copied__", [])
            outputs.append(wit.Output(name, to_wit_schema(row), copied))
        return wit.Plan(to_wit_schema(SIGNATURE.input_row), outputs)

    def transform(self, input: Any) -> Any:
        try:
            return self._call_for_each_row(input)
        except Exception as error:
            raise Err(explain(error)) from error
        finally:
            # What the view printed reaches the host's log only when it leaves the buffer.
            sys.stdout.flush()

    def _call_for_each_row(self, batch: Any) -> Any:
        arguments = dict(View.config_arguments)
        outputs = []
        for name, row in SIGNATURE.output_rows.items():
            output = PendingOutput(row)
            arguments[name] = output.rows
            outputs.append(output)

        rejects = []
        for row_number, input_row in enumerate(read_rows(batch)):
            arguments[SIGNATURE.input_name] = input_row
            try:
                FUNCTION(**arguments)
            except Reject as reject:
                rejects.append(wit.Reject(row_number, str(reject)))

            # A rejected row's output gets its origin too, by which the host then drops it.
            for output in outputs:
                appended_count = len(output.rows) - len(output.origins)
                output.origins += [row_number] * appended_count

        return wit.Outcome([output.to_wit_rows() for output in outputs], rejects)
