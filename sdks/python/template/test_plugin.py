import unittest

from plugin import Hit, Visit, visit
from weirhouse import Reject


class Visits(unittest.TestCase):
    def test_a_url_gives_its_host(self) -> None:
        visits: list[Visit] = []

        visit(Hit("https://shop.example/p/1"), visits)

        self.assertEqual(visits, [Visit("shop.example")])

    def test_a_url_without_a_host_is_rejected(self) -> None:
        with self.assertRaises(Reject):
            visit(Hit("nonsense"), [])
