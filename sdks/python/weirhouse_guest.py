"""Exports the function in plugin.py as the contract's `view`.

`weirhouse plugin build` compiles this module. It runs the top level once, and saves the interpreter's memory as the
plugin. So that code can read the build's files, and its errors fail the build. Only the methods of `View` run in the
sandbox.
"""

import json
import sys
import typing
from typing import Any

from componentize_py_types import Err
from wit_world.exports import view as wit
from wit_world.imports.host import seed_random

from weirhouse import FileError, Kind, Reject, files, host
from weirhouse.columns import Column, Field
from weirhouse.guest.build import load_plugin
from weirhouse.guest.errors import explain
from weirhouse.guest.filesystem import MemoryFileSystem
from weirhouse.guest.randomness import SEEDS
from weirhouse.guest.sandbox_host import SandboxHost
from weirhouse.outputs import PendingOutput, check_returned

HOST = SandboxHost()
MEMORY = MemoryFileSystem()
MEMORY.install()
SEEDS.install(seed_random)
FUNCTION, SIGNATURE = load_plugin(MEMORY)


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


def to_wit_rows(output: PendingOutput) -> Any:
    columns = [wit.Column(*column) for column in output.write()]
    return wit.Rows(wit.Batch(len(output.origins), columns), output.origins)


class View:
    """The contract's `view`, which componentize-py finds by this name. Raising `Err` returns the call's error."""

    #: On the class, so that it lasts from `configure` to `transform` whichever objects they are called on.
    config_arguments: typing.ClassVar[dict[str, Any]] = {}

    def configure(self, config: str, source: list[Any]) -> Any:
        # This is the first code to run in the sandbox.
        MEMORY.take_over()
        sys.dont_write_bytecode = True
        host.current = HOST

        settings = json.loads(config)
        try:
            files.open_declared()
            View.config_arguments = SIGNATURE.config_arguments(settings)
        except FileError as error:
            raise Err(str(error)) from error
        except Exception as error:
            raise Err(f"its `config` is wrong: {explain(error)}") from error

        outputs = []
        for name, row in SIGNATURE.output_rows.items():
            copied = getattr(row.cls, "__copied__", [])
            outputs.append(wit.Output(name, to_wit_schema(row), copied))
            suggestion = getattr(row.cls, "__suggestion__", None)
            if suggestion is not None:
                HOST.suggest_table(name, suggestion)
        return wit.Plan(to_wit_schema(SIGNATURE.input_row), outputs)

    def transform(self, input: Any) -> Any:
        HOST.forget_counts()
        try:
            outcome = self._call_for_each_row(input)
        except (Exception, SystemExit) as error:
            raise Err(explain(error)) from error
        finally:
            SEEDS.end_batch()
            # What the view printed reaches the host's log only when it leaves the buffer.
            sys.stdout.flush()
        HOST.send_counts()
        return outcome

    def _call_for_each_row(self, batch: Any) -> Any:
        arguments = dict(View.config_arguments)
        outputs = []
        for name, row in SIGNATURE.output_rows.items():
            output = PendingOutput(name, row)
            arguments[name] = output.appended
            outputs.append(output)

        rejects = []
        for row_number, input_row in enumerate(read_rows(batch)):
            arguments[SIGNATURE.input_name] = input_row
            SEEDS.row = row_number
            try:
                returned = FUNCTION(**arguments)
            except Reject as reject:
                rejects.append(wit.Reject(row_number, str(reject)))
                for output in outputs:
                    output.appended.clear()
                continue

            if returned is not None:
                check_returned(returned, outputs, SIGNATURE.example_of_appending())
            for output in outputs:
                if output.appended:
                    output.keep_appended(row_number)

        return wit.Outcome([to_wit_rows(output) for output in outputs], rejects)
