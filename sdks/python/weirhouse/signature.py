"""Reads what a view's function declares in the annotations of its parameters."""

import dataclasses
import typing
from collections.abc import Callable
from typing import Any

from .body import check_is_plain, check_keeps_outputs, place_of
from .columns import Field


@dataclasses.dataclass(frozen=True)
class Signature:
    """The parameters of a function that is fit to be a view."""

    #: The name of the parameter that takes the input row.
    input_name: str
    #: The struct that is the input row.
    input_row: Field
    #: The struct that is each output's row, by the name of its parameter.
    output_rows: dict[str, Field]
    #: The annotation of the parameter `config`, or None if there is no such parameter.
    config_type: Any

    @staticmethod
    def of(function: Callable[..., None]) -> "Signature":
        """Read a function's annotations. If they do not make a view, it raises TypeError."""
        hints = typing.get_type_hints(function)
        hints.pop("return", None)
        config_type = hints.pop("config", None)

        inputs = {}
        outputs = {}
        for name, hint in hints.items():
            if typing.get_origin(hint) is list:
                outputs[name] = Field.of("", typing.get_args(hint)[0])
            else:
                inputs[name] = Field.of("", hint)

        all_are_dataclasses = all(row.cls for row in [*inputs.values(), *outputs.values()])
        if len(inputs) != 1 or not outputs or not all_are_dataclasses:
            raise TypeError(
                f"{place_of(function)}: annotate the view's parameters: one dataclass for the row, and a list[Output] "
                "for each output. A view neither returns nor yields its rows. Write it as "
                "`def visit(hit: Hit, visits: list[Visit]) -> None`, and call visits.append(Visit(…))"
            )

        [(input_name, input_row)] = inputs.items()
        signature = Signature(input_name, input_row, outputs, config_type)
        check_is_plain(function, signature.example_of_appending())
        check_keeps_outputs(function, outputs)
        return signature

    def example_of_appending(self) -> str:
        """Show how this view gives a row, as in `visits.append(Visit(…))`."""
        return " or ".join(f"{name}.append({row.cls.__name__}(…))" for name, row in self.output_rows.items())

    def config_arguments(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Make the keyword arguments that pass the view's config to the function."""
        if self.config_type is None:
            if settings:
                raise TypeError("the view has no parameter named config; add one, or remove the key")
            return {}

        if not dataclasses.is_dataclass(self.config_type):
            return {"config": settings}
        config_class: Any = self.config_type
        return {"config": config_class(**settings)}
