"""The SDK's unit tests. They are here and not beside it, since each new project gets a copy of that folder."""

import dataclasses
import importlib
import tempfile
import types
import unittest
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime
from decimal import Decimal
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from typing import Annotated, Any
from uuid import UUID

from weirhouse import Aggregating, File, FileError, Float32, Kind, Replacing, Table, UInt8, count, output, row
from weirhouse.columns import Field
from weirhouse.guest.errors import explain
from weirhouse.outputs import PendingOutput, check_returned
from weirhouse.signature import Signature
from weirhouse.testing import FakeHost

PLANS = Table("plans", key="id", columns=["plan"])
Price = Annotated[Decimal, Kind("decimal", (4, 2))]
Milliseconds = Annotated[datetime, Kind("timestamp", 3)]


@row
class Hit:
    url: str


@output()
class Visit:
    host: str


@output()
class Referrer:
    host: str


def output_of(row_class: type, *rows: Any) -> PendingOutput:
    pending = PendingOutput("visits", Field.of("", row_class))
    pending.appended += rows
    return pending


def write(row_class: type, *rows: Any) -> list[Any]:
    pending = output_of(row_class, *rows)
    pending.keep_appended(0)
    return pending.write()


def write_value(hint: Any, value: Any) -> list[Any]:
    row_class = dataclasses.make_dataclass("Row", [("x", hint)])
    return write(row_class, row_class(value))


class Case(unittest.TestCase):
    def assert_fails(self, action: Callable[[], object], *parts: str) -> None:
        with self.assertRaises((TypeError, ValueError, FileError)) as raised:
            action()
        for part in parts:
            self.assertIn(part, str(raised.exception))


class Values(Case):
    def test_a_value_that_does_not_fit_names_the_output_the_column_its_type_and_the_cure(self) -> None:
        cases: list[tuple[Any, Any, str, str, str]] = [
            (int, "12", "x", "str '12'", "int()"),
            (int, 1.5, "x", "float 1.5", "round()"),
            (int, None, "x", "take None", "| None"),
            (int, 2**63, "x", "int 9223372036854775808", "has room"),
            (int, 10**5000, "x", "int …", "has room"),
            (UInt8, -1, "x", "from 0 to 255", "has room"),
            (bool, "yes", "x", "str 'yes'", "comparison"),
            (bool, 2, "x", "int 2", "comparison"),
            (float, "1", "x", "str '1'", "float()"),
            (Float32, 1e300, "x", "float 1e+300", "has room"),
            (str, b"a", "x", "bytes b'a'", ".decode()"),
            (str, "\ud800", "x", "UTF-8", "surrogate"),
            (bytes, "a", "x", "str 'a'", ".encode()"),
            (datetime, date(2024, 1, 1), "x", "date datetime.date", ".combine()"),
            (Milliseconds, datetime(2024, 1, 1, 0, 0, 0, 1, UTC), "x", "3 digits", "microsecond"),
            (date, "2024-01-01", "x", "str '2024", "fromisoformat"),
            (Decimal, 0.1, "x", "float 0.1", "Decimal(str(value))"),
            (Price, Decimal("1.234"), "x", "Decimal('1.234')", "round(value, 2)"),
            (Price, Decimal(100), "x", "4 digits", "wider"),
            (Price, Decimal("NaN"), "x", "finite", "wider"),
            (UUID, "a", "x", "str 'a'", "UUID()"),
            (IPv4Address, "1", "x", "str '1'", "IPv4Address()"),
            (IPv6Address, IPv4Address("1.2.3.4"), "x", "IPv4Address('1.2.3.4')", "::ffff:"),
            (list[str], "abc", "x", "str 'abc'", "[value]"),
            (list[int], [1, "2"], "x[]", "str '2'", "int()"),
            (dict[str, int], [], "x", "list []", "dict()"),
            (dict[str, int], {1: 1}, "x.keys", "int 1", "str()"),
            (dict[str, int], {"a": "b"}, "x.values", "str 'b'", "int()"),
            (list[Hit], [Hit(1)], "x[].url", "int 1", "str()"),
            (Hit, {"url": ""}, "x", "dict {", "Hit(url=…)"),
        ]
        for hint, value, column, cause, cure in cases:
            with self.subTest(cause), self.assertRaises(TypeError) as raised:
                write_value(hint, value)
            for part in (f"output visits, column {column}:", cause, cure):
                self.assertIn(part, str(raised.exception))

    def test_a_value_that_loses_nothing_is_still_taken(self) -> None:
        cases: list[tuple[Any, Any, Any]] = [
            (int, True, 1),
            (bool, 1, True),
            (float, Decimal("0.5"), 0.5),
            (Float32, Decimal("Infinity"), float("inf")),
            (Decimal, 3, Decimal(3)),
            (bytes, bytearray(b"a"), b"a"),
            (list[UInt8], b"a", [97]),
            (list[int], (1, 2), [1, 2]),
            (Hit, types.SimpleNamespace(url="a"), Hit("a")),
        ]
        for hint, value, plain in cases:
            self.assertEqual(write_value(hint, value), write_value(hint, plain))

    def test_a_time_is_stored_with_the_digits_of_its_kind(self) -> None:
        [column] = write_value(Milliseconds, datetime(1970, 1, 1, 0, 0, 2, tzinfo=UTC))

        self.assertEqual(int.from_bytes(column.values, "little"), 2000)


class LostRows(Case):
    def test_a_row_of_another_class_is_refused(self) -> None:
        for wrong in (Referrer("a"), Hit("a"), {"host": "a"}, [Visit("a")], None):
            self.assert_fails(lambda wrong=wrong: write(Visit, wrong), "output visits:", "write Visit(host=…)")

    def test_a_returned_row_is_refused_in_any_wrapping(self) -> None:
        lost = Visit("a")
        outputs = [output_of(Visit, Visit("a"))]
        for value in (lost, [lost], (lost, None), iter([lost]), {"host": "a"}, ("a", 1)):
            self.assert_fails(lambda value=value: check_returned(value, outputs, "the example"), "lost", "the example")

    def test_a_view_may_return_a_flag_or_what_it_has_appended(self) -> None:
        kept = Visit("a")
        pending = output_of(Visit, kept)
        for value in (False, "skipped", [], kept, [kept], pending.appended):
            check_returned(value, [pending], "")

        self.assertEqual(pending.appended, [kept])

    def test_a_view_that_cannot_give_its_rows_is_refused_with_what_to_write(self) -> None:
        def yields(hit: Hit, visits: list[Visit]) -> Iterator[Visit]:
            yield Visit("")

        async def waits(hit: Hit, visits: list[Visit]) -> None:
            visits.append(Visit(""))

        def returns(hit: Hit) -> Visit:
            return Visit("")

        for function in (yields, waits, returns):
            place = f"test_sdk.py:{function.__code__.co_firstlineno}:"
            self.assert_fails(lambda function=function: Signature.of(function), place, "visits.append(Visit(…))")

    def test_a_view_that_assigns_to_its_output_is_refused(self) -> None:
        def assigns(hit: Hit, visits: list[Visit]) -> None:
            visits = [*visits, Visit("")]

        def assigns_inside(hit: Hit, visits: list[Visit]) -> None:
            def reset() -> None:
                nonlocal visits
                visits = []

        place = f"test_sdk.py:{assigns.__code__.co_firstlineno + 1}:"
        self.assert_fails(lambda: Signature.of(assigns), place, "visits[:] = rows")
        self.assert_fails(lambda: Signature.of(assigns_inside), "assigns to its output visits")

    def test_a_view_may_change_its_output_in_place(self) -> None:
        def changes(hit: Hit, visits: list[Visit]) -> None:
            def others() -> list[Visit]:
                visits = [Visit("")]
                return visits

            visits += others()
            visits[:] = [visits for visits in others()]

        self.assertEqual(list(Signature.of(changes).output_rows), ["visits"])


class ReferenceData(Case):
    def test_a_table_of_the_top_level_follows_each_tests_files(self) -> None:
        with FakeHost({"plans": Path("plans.csv")}):
            self.assertEqual([PLANS.get(7), PLANS.get("8"), PLANS.get(None)], [{"plan": "gold"}, None, None])
        with FakeHost({"plans": [{"id": 8, "plan": 1}]}):
            self.assertEqual([PLANS.get(7), PLANS.get("8")], [None, {"plan": 1}])
        self.assert_fails(lambda: PLANS.get(7), "file plans", "FakeHost")

    def test_each_kind_of_table_can_be_supplied(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            texts = {
                "a.csv": "id; plan\n7; a,b\n",
                "a.tsv": 'id\tplan\n7\t"a,b"\n',
                "a.jsonl": '{"id": 7, "plan": "a,b"}\n\n',
            }
            for name, text in texts.items():
                Path(folder, name).write_text(text)
                with FakeHost({"plans": Path(folder, name)}):
                    self.assertEqual(PLANS.get(7), {"plan": "a,b"})
        with FakeHost({"geo": {"1.2.3.4": {"country.iso_code": "SE"}}}):
            self.assertEqual(Table("geo").get(IPv4Address("1.2.3.4")), {"country.iso_code": "SE"})

    def test_a_wrong_column_file_or_key_is_refused(self) -> None:
        with FakeHost({"plans": [{"id": 7, "plan": "a"}, {"id": 8, "plan": "a"}]}):
            self.assert_fails(lambda: Table("plans", key="name"), "no column 'name'", "id, plan")
            self.assert_fails(lambda: Table("plans", key="plan"), "two rows")
            self.assert_fails(lambda: File("other"), "no file other")
            self.assert_fails(lambda: PLANS.get(True), "by a bool")

    def test_a_file_is_read_whole_or_in_a_range(self) -> None:
        with FakeHost({"letters": b"abcdef"}):
            file = File("letters")

            self.assertEqual(
                [file.read(), file.read(1, 2), file.read(4, 9), file.read(9)], [b"abcdef", b"bc", b"ef", b""]
            )
            self.assert_fails(lambda: file.read(-1), "negative")

    def test_counters_add_up_and_refuse_what_the_host_would_trap_on(self) -> None:
        with FakeHost() as host:
            count("rows")
            count("rows", 2)
            self.assert_fails(lambda: count("no good"), "cannot name a counter")
            self.assert_fails(lambda: count("rows", -1), "from 0")
            self.assert_fails(lambda: count("rows", 0.5), "float")

        self.assertEqual(host.counters, {"rows": 3})

    def test_a_suggestion_must_fit_its_output(self) -> None:
        def declare(**options: Any) -> None:
            @output(copy=["id"], **options)
            class Line:
                cents: int

        self.assert_fails(lambda: declare(key=["sku"]), "no column 'sku'", "id, cents")
        self.assert_fails(lambda: declare(key="id"), 'key=["id"]')
        self.assert_fails(lambda: declare(engine=Replacing()), "no key")
        self.assert_fails(lambda: declare(engine=Replacing, key=["id"]), "engine=Replacing(…)")
        self.assert_fails(lambda: declare(engine=Aggregating(), key=["id"]), "'cents' in exactly one")
        self.assert_fails(lambda: Replacing(is_deleted="gone"), "needs a version")


class Errors(unittest.TestCase):
    def test_an_error_at_the_top_level_has_the_authors_file_and_line(self) -> None:
        module = Path("broken_module.py")
        module.write_text("LIMIT = 1\nRATIO = LIMIT / 0\n")
        self.addCleanup(module.unlink)
        importlib.invalidate_caches()

        try:
            importlib.import_module(module.stem)
        except ZeroDivisionError as error:
            lines = explain(error).splitlines()

        expected = ["ZeroDivisionError: division by zero", "  in <module> at broken_module.py:2: RATIO = LIMIT / 0"]
        self.assertEqual(lines[:2], expected)
