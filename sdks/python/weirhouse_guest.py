"""Exports the function in plugin.py as the contract's `view`. `weirhouse plugin build` compiles this module."""

import dataclasses
import importlib
import json
import sys
import traceback
import typing
from pathlib import Path
from typing import Any

from componentize_py_types import Err
from wit_world.exports import view as wit

from weirhouse import Reject, views
from weirhouse.columns import Column, Field

FOLDER = str(Path(importlib.import_module("plugin").__file__ or "").parent)
if len(views) != 1:
    raise TypeError(f"plugin.py needs exactly one function marked @view, and has {len(views)}")

# The sandbox has no files, so the lines for a traceback are read now, while the plugin is being built.
FILES = [str(getattr(module, "__file__", "")) for module in list(sys.modules.values())]
SOURCES = {file: Path(file).read_text().splitlines() for file in FILES if str(Path(file).parent) == FOLDER}
SOURCES.pop(__file__, None)

HINTS = typing.get_type_hints(views[0])
HINTS.pop("return", None)
CONFIG = HINTS.pop("config", None)
OUTPUTS = {name: Field.of("", typing.get_args(hint)[0]) for name, hint in HINTS.items() if typing.get_origin(hint) is list}
INPUTS = {name: Field.of("", hint) for name, hint in HINTS.items() if name not in OUTPUTS}
if len(INPUTS) != 1 or not OUTPUTS or not all(field.cls for field in [*INPUTS.values(), *OUTPUTS.values()]):
    raise TypeError("annotate the view's parameters: one dataclass for the row, and a list[Output] for each output")
[(ROW, INPUT)] = INPUTS.items()


def explain(error: Exception) -> str:
    lines = [f"{type(error).__name__}: {error}"]
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        if file in SOURCES:
            lines.append(f"  in {frame.f_code.co_name} at {Path(file).name}:{number}: {SOURCES[file][number - 1].strip()}")
    return "\n".join(lines)


def schema(row: Field) -> list[Any]:
    def kind(name: str, value: Any) -> Any:
        case = getattr(wit, f"Kind_{name.capitalize()}")
        return case() if value is None else case(value)

    return [wit.Field(field.name, kind(*field.kind), field.nullable) for field in row.flatten()[1:]]


class View:
    arguments: typing.ClassVar[dict[str, Any]] = {}

    def configure(self, config: str, source: list[Any]) -> Any:
        given = json.loads(config)
        try:
            if CONFIG is not None:
                self.arguments["config"] = typing.cast(Any, CONFIG)(**given) if dataclasses.is_dataclass(CONFIG) else given
            elif given:
                raise TypeError("the view has no parameter named config; add one, or remove the key")
        except Exception as error:
            raise Err(f"its `config` is wrong: {explain(error)}") from error
        outputs = [wit.Output(name, schema(row), getattr(row.cls, "__copied__", [])) for name, row in OUTPUTS.items()]
        return wit.Plan(schema(INPUT), outputs)

    def transform(self, input: Any) -> Any:
        try:
            return self.run(input)
        except Exception as error:
            raise Err(explain(error)) from error
        finally:
            sys.stdout.flush()

    def run(self, batch: Any) -> Any:
        outputs: dict[str, list[Any]] = {name: [] for name in OUTPUTS}
        tracked: list[tuple[list[Any], list[int]]] = [(rows, []) for rows in outputs.values()]
        function, arguments, rejects = views[0], {**self.arguments, **outputs}, []
        for at, arguments[ROW] in enumerate(INPUT.read(iter([Column(batch.len, b"", b"", b""), *batch.columns]))):
            try:
                function(**arguments)
            except Reject as reject:
                rejects.append(wit.Reject(at, str(reject)))
            for rows, origins in tracked:
                origins += [at] * (len(rows) - len(origins))
        results = []
        for field, (rows, origins) in zip(OUTPUTS.values(), tracked):
            columns = [wit.Column(*column) for column in field.write(rows)[1:]]
            results.append(wit.Rows(wit.Batch(len(rows), columns), origins))
        return wit.Outcome(results, rejects)
