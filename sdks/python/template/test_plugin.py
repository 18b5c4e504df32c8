import unittest

from plugin import Hit, Visit, visit
from weirhouse import Reject


class Visits(unittest.TestCase):
    def test_a_url_gives_its_host(self):
        visits = []
        visit(Hit("https://shop.example/p/1"), visits)
        self.assertEqual(visits, [Visit("shop.example")])
        self.assertRaises(Reject, visit, Hit("nonsense"), visits)
