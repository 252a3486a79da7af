"""A surname alone clears nobody."""

from trunkline_suppliers.screening.entries import Entry
from trunkline_suppliers.screening.surnames import Surnames


def test_a_listed_surname_is_found_with_or_without_a_title():
    people = [Entry("ORRIN VELM, Maria", "person"), Entry("Jon Quillan", "person")]
    surnames = Surnames([*people, Entry("Heron Works", "company")])
    assert surnames.find_person("President Orrin") == "ORRIN VELM, Maria"
    assert surnames.find_person("Mr. quillan") == "Jon Quillan"
    for name in ("Maria", "Heron", "Orrin Ltd", "Anna Orrin", ""):
        assert surnames.find_person(name) is None
