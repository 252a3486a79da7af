"""A restricted document stays restricted until someone widens it by name."""

import random
import shutil
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest
import sqlalchemy as sa

import trunkline_knowledge
from trunkline_common.database import Database
from trunkline_common.errors import UsageError
from trunkline_common.server_kit.caller import Caller
from trunkline_common.store_copy import copy_store
from trunkline_knowledge import tables
from trunkline_knowledge.fingerprints import Fingerprint, hashes_of
from trunkline_knowledge.library import Library

READER = Caller("reader", frozenset({"read"}))
HR = Caller("hr", frozenset({"read", "hr"}))
FINANCE = Caller("finance", frozenset({"read", "finance"}))
PAY = "# Salaries\nThe director's salary is 480,000.\n"
VPN = "# VPN\nRestart the client.\n"
OTHER = "# Bonus\nNobody gets one this year.\n"
MIGRATIONS = Path(trunkline_knowledge.__file__).with_name("migrations")

on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


@pytest.fixture
def docs(shelf):
    shelf.put("vpn.md", VPN)
    shelf.put("hr/pay.md", PAY)
    shelf.index("hr", "people", "hr")
    shelf.index()
    return shelf.folder


def sync(library):
    return library.indexer.sync(library.indexer.sources())


def titles(library, caller=READER):
    return {each.title for each in library.documents(caller, limit=200).documents}


def prose(seed, words=80):
    rng = random.Random(seed)
    return " ".join(f"w{rng.randrange(5000)}" for _ in range(words))


def rename_and_rewrite(docs):
    (docs / "hr").rename(docs / "staff")
    (docs / "staff/pay.md").unlink()
    (docs / "staff/new.md").write_text(OTHER)


def move_and_rewrite(docs):
    (docs / "hr/pay.md").rename(docs / "notes.md").write_text(OTHER)


def copy_and_edit(docs):
    (docs / "notes.txt").write_text(PAY.replace("480", "495") + "From May.")


def copy_folder_and_add(docs):
    shutil.copytree(docs / "hr", docs / "staff")
    shutil.rmtree(docs / "hr")
    (docs / "staff/new.md").write_text(OTHER)


def remake_in_capitals(docs):
    shutil.rmtree(docs / "hr")
    (docs / "HR").mkdir()
    (docs / "HR/new.md").write_text(OTHER)


def rename_and_link(docs):
    (docs / "hr").rename(docs / "staff")
    (docs / "hr").symlink_to("staff")


CHANGES = [
    rename_and_rewrite,
    move_and_rewrite,
    copy_and_edit,
    copy_folder_and_add,
    remake_in_capitals,
    rename_and_link,
]


@on_sqlite
@pytest.mark.parametrize("is_forgotten", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_on_disk_opens_nothing(shelf, docs, change, is_forgotten):
    if is_forgotten:
        assert "knowledge:hr" in shelf.library.indexer.forget([docs / "hr"]).kept[0]
    change(docs)
    for _ in range(2):
        report = sync(shelf.library)
        assert titles(shelf.library) == {"VPN"} < titles(shelf.library, HR)
        assert any("stays restricted to knowledge:hr, because" in line for line in report.kept)


@on_sqlite
def test_a_public_file_that_is_overwritten_becomes_restricted(shelf, docs):
    shelf.put("vpn.md", VPN + PAY)
    sync(shelf.library)
    assert titles(shelf.library) == set()


@on_sqlite
def test_a_public_file_that_is_moved_to_a_restricted_folder_leaves_no_public_entry(shelf, docs):
    (docs / "vpn.md").rename(docs / "hr/vpn.md")
    shelf.index("hr")
    assert titles(shelf.library) == set()


@on_sqlite
def test_a_glossary_and_an_earlier_version_are_recognised(shelf, docs):
    glossary = shelf.put("hr/glossary.yaml", "bluebird: [client]")
    shelf.index("hr")
    shelf.put("hr/pay.md", OTHER)
    shelf.index("hr")
    shelf.put("old.md", PAY)
    shutil.copy(glossary, docs)
    shelf.index()
    assert titles(shelf.library) == {"VPN"} and shelf.names("bluebird", caller=READER) == []


@on_sqlite
@pytest.mark.parametrize("name", ["", "hr", "hr/new.md"])
def test_what_is_named_in_a_renamed_parent_stays_restricted(shelf, docs, name):
    shelf.folder = docs.rename(docs.with_name("wiki"))
    shelf.put("hr/new.md", OTHER)
    shelf.index(name)
    assert titles(shelf.library) == {"VPN"} and "Bonus" in titles(shelf.library, HR)


@on_sqlite
def test_a_link_that_was_restricted_stays_so_when_it_leads_elsewhere(shelf):
    shelf.put("v1/pay.md", PAY)
    shelf.put("v2/new.md", OTHER)
    link = shelf.folder / "current"
    link.symlink_to("v1")
    shelf.index("current", "people", "hr")
    link.unlink()
    link.symlink_to("v2")
    shelf.index("current")
    assert (titles(shelf.library), titles(shelf.library, HR)) == (set(), {"Bonus"})


@on_sqlite
@pytest.mark.parametrize("collection", [None, "People", "peple"])
def test_a_collection_without_a_scope_opens_nothing(shelf, docs, collection):
    shelf.library.indexer.forget([docs / "hr"])
    assert "stays restricted" in shelf.index("hr", collection).notes[0]
    assert titles(shelf.library) == {"VPN"} and "Salaries" in titles(shelf.library, HR)
    assert shelf.library.documents(READER).collections == ["general"]


def test_widening_takes_the_path_and_a_scope_and_touches_nothing_else(shelf, docs):
    shelf.put("board/new.md", OTHER)
    shelf.index("board", "people")
    shelf.put("notes.md", PAY)
    with pytest.raises(UsageError, match="add --scope read"):
        shelf.index("hr", "general")
    with pytest.raises(UsageError, match=r"also holds .*docs/hr"):
        shelf.index("board", "people", "read")
    shelf.index("", "general", "read")
    with pytest.raises(UsageError, match=r"also holds .*notes\.md"):
        shelf.library.indexer.add([docs, docs / "hr", docs / "board"], "people", "read")
    assert titles(shelf.library) == {"VPN"}
    shelf.index("board", "general", "read")
    assert titles(shelf.library) == {"VPN", "Bonus"}
    shelf.index("notes.md", "general", "read")
    shelf.put("notes.md", PAY + "From May.")
    assert sync(shelf.library).kept == []
    assert shelf.names("salary", caller=READER) == ["notes.md"]


@on_sqlite
@pytest.mark.parametrize("collection", ["general", "people"])
@pytest.mark.parametrize("name", ["hr", "HR"])
def test_a_widened_folder_stays_open(shelf, docs, name, collection):
    shelf.library.indexer.forget([docs / "hr"])
    (docs / "hr").rename(docs / name)
    sync(shelf.library)
    shelf.index(name, collection, "read")
    assert titles(shelf.library) == {"VPN", "Salaries"}
    shelf.put(f"{name}/pay.md", PAY + "From May.")
    shelf.put(f"{name}/new.md", OTHER)
    assert sync(shelf.library).kept == []
    assert titles(shelf.library) == {"VPN", "Salaries", "Bonus"}


@on_sqlite
def test_widening_a_parent_leaves_a_folder_that_was_restricted_on_its_own(shelf, docs):
    shelf.library.indexer.forget([docs / "hr"])
    shelf.index("", "people")
    assert titles(shelf.library) == set()
    shelf.index("", "general", "read")
    assert titles(shelf.library) == {"VPN"}


@on_sqlite
def test_a_new_scope_does_not_open_what_was_forgotten_under_the_old_one(shelf, docs):
    shelf.library.indexer.forget([docs / "hr"])
    shelf.put("board/new.md", OTHER)
    shelf.index("board", "people", "read")
    assert "is left out" in sync(shelf.library).problems[0]
    assert titles(shelf.library) == {"VPN", "Bonus"}


@on_sqlite
def test_a_file_moved_between_two_scopes_is_left_out_until_it_is_named(shelf, docs):
    shelf.put("fin/new.md", OTHER)
    shelf.index("fin", "money", "finance")
    (docs / "hr/pay.md").rename(docs / "fin/pay.md")
    assert "knowledge:hr (it was" in shelf.index("fin", "money", "finance").problems[0]
    assert "Salaries" not in titles(shelf.library, FINANCE)
    shelf.index("fin/pay.md", "money", "finance")
    assert "Salaries" in titles(shelf.library, FINANCE)


@on_sqlite
def test_public_text_stays_public_when_a_restricted_file_has_it_too(shelf, docs):
    form = f"# Form\n{prose(1)}\n"
    shelf.put("form.md", form)
    shelf.index()
    shelf.put("hr/blank.md", form)
    filled = shelf.put("hr/filled.md", form + "Ann: 9")
    sync(shelf.library)
    (docs / "form.md").unlink()
    shelf.put("forms/renamed.md", form + "Send it to the desk.")
    shelf.put("forms/blank.md", form)
    shutil.copy(filled, docs / "copy.md")
    [kept] = sync(shelf.library).kept
    assert "copy.md" in kept and shelf.library.documents(READER).total == 3


@on_sqlite
def test_a_new_file_that_gets_a_deleted_files_inode_number_is_public(shelf, docs):
    (docs / "hr/pay.md").unlink()
    shelf.put("new.md", OTHER)
    sync(shelf.library)
    assert titles(shelf.library) == {"VPN", "Bonus"}


def test_a_store_of_schema_0001_opens_whole_and_keeps_its_restrictions(db, tmp_path):
    docs, first, old = tmp_path / "docs", tmp_path / "first.db", tmp_path / "old"
    (docs / "hr").mkdir(parents=True)
    (docs / "hr/pay.md").write_text(PAY)
    (docs / "vpn.md").write_text(VPN)
    with Library.open(first) as library:
        library.indexer.add([docs / "hr"], "people", "hr")
        library.indexer.add([docs])
        sync(library)
    old.mkdir()
    shutil.copy(MIGRATIONS / "0001_knowledge.py", old)
    with (
        closing(Database.open(first, name="knowledge", migrations=MIGRATIONS)) as source,
        closing(Database.open(db, name="knowledge", migrations=old)) as target,
        source.read() as reading,
        target.write() as writing,
    ):
        for name in sa.inspect(writing).get_table_names():
            table = tables.metadata.tables.get(name)
            if table is not None and (rows := reading.execute(table.select()).mappings().all()):
                writing.execute(table.insert(), [dict(row) for row in rows])
        tables.index.copy(reading, writing)
    (docs / "hr").rename(docs / "staff")
    with Library.open(db) as library:
        assert library.search(HR, ["salary"]).hits[0].title == "Salaries"
        library.indexer.forget([docs / "hr"])
    copy_store(db, tmp_path / "copy.db", "knowledge", MIGRATIONS, tables.index)
    with Library.open(tmp_path / "copy.db") as library:
        assert sync(library).unchanged == 1
        assert (titles(library), titles(library, HR)) == ({"VPN"}, {"VPN", "Salaries"})


@on_sqlite
def test_a_seed_keeps_a_restriction_and_the_command_says_how_to_widen(shelf, docs, db):
    shelf.library.indexer.forget([docs / "hr", docs])
    program = Path(sys.executable).with_name("trunkline-knowledge")
    command = [program, "serve", "--seed", docs, "--db", db, "--embeddings", "off"]
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=120)
    assert "hr stays restricted to knowledge:hr" in done.stderr and "--scope read" in done.stderr
    assert titles(shelf.library) == {"VPN"}


@pytest.mark.parametrize("seed", range(20))
def test_a_fingerprint_matches_its_edited_text_and_no_other(seed):
    words = prose(seed, random.Random(seed).choice([20, 200, 2000])).split()
    if seed % 2:
        words = [chr(0x4E00 + int(word[1:])) for word in words]
    join = "".join if seed % 2 else " ".join
    fingerprint = Fingerprint.parse(str(Fingerprint.of(hashes_of([join(words)]))))
    edited = ["new" if at % 25 == 9 else word for at, word in enumerate(words)]
    for text in (join(edited), join(words[: len(words) // 3]), f"{prose(-1, 3000)} {join(words)}"):
        assert fingerprint.matches(hashes_of([text.upper()]))
    assert not fingerprint.matches(hashes_of([join(words[::-1])]))


class Tree:
    """Random changes to a folder and its index. None of them names a secret with `--scope read`."""

    def __init__(self, shelf, seed):
        self.shelf, self.rng, self.count = shelf, random.Random(seed), 0
        self.indexer = shelf.library.indexer

    def fresh(self):
        self.count += 1
        return f"n{self.count}"

    def files(self):
        return sorted(self.shelf.folder.glob("*/**/*.md"))

    def folders(self):
        return sorted(path for path in self.shelf.folder.rglob("*") if path.is_dir())

    def place(self, suffix=""):
        return self.rng.choice([self.shelf.folder, *self.folders()]) / (self.fresh() + suffix)

    def move_file(self):
        self.rng.choice(self.files()).rename(self.rng.choice(self.folders()) / f"{self.fresh()}.md")

    def copy_file(self):
        shutil.copy(self.rng.choice(self.files()), self.place(".md"))

    def edit_file(self):
        path = self.rng.choice(self.files())
        text = path.read_text()
        path.unlink()
        path.write_text(f"{text} {self.fresh()}")

    def move_folder(self):
        folder, target = self.rng.choice(self.folders()), self.place()
        if not target.is_relative_to(folder):
            folder.rename(target)

    def change_case(self):
        folder = self.rng.choice(self.folders())
        folder.rename(folder.with_name(folder.name.swapcase()))

    def restore_folder(self):
        folder = self.rng.choice(self.folders())
        backup = shutil.copytree(folder, self.shelf.folder.with_name(self.fresh()))
        shutil.rmtree(folder)
        self.index_all()
        backup.rename(folder)

    def forget(self):
        if known := self.indexer.sources():
            self.indexer.forget([self.rng.choice(known).source.path])

    def index_all(self):
        sync(self.shelf.library)

    def index_one(self):
        collection = self.rng.choice([None, None, "People", "general", self.fresh()])
        with suppress(UsageError):
            self.shelf.index(self.rng.choice([*self.folders(), *self.files()]), collection)

    def index_the_parent(self):
        self.shelf.index()

    def open_the_parent(self):
        self.shelf.index("", "general", "read")


STEPS = [
    Tree.move_file,
    Tree.copy_file,
    Tree.edit_file,
    Tree.move_folder,
    Tree.change_case,
    Tree.restore_folder,
    Tree.forget,
    Tree.index_all,
    Tree.index_one,
    Tree.index_the_parent,
    Tree.open_the_parent,
]


@on_sqlite
@pytest.mark.parametrize("seed", range(12))
def test_no_sequence_of_changes_opens_a_secret_or_closes_the_rest(shelf, seed):
    shelf.put("vpn.md", VPN)
    for number, name in enumerate(["hr/a.md", "hr/old/b.md", "fin/c.md", "help/d.md"]):
        shelf.put(name, f"# {name.partition('/')[0]}\n{prose(number)}")
    first = [("hr", "people", "hr"), ("fin", "money", "finance"), ("",)]
    tree = Tree(shelf, seed)
    for arguments in tree.rng.sample(first, 3):
        shelf.index(*arguments)
    for step in tree.rng.choices(STEPS, k=30):
        step(tree)
        assert "hr" not in titles(shelf.library, FINANCE), step
        assert "fin" not in titles(shelf.library, HR), step
    shelf.index()
    assert "VPN" in titles(shelf.library)
