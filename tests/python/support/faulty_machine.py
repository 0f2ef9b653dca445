"""Faults of the disk, the clock and the resolver, and damage to a state folder's database."""

import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

PAGE = 4096


class FaultyMachine:
    """A program that is run with `env` has the faults that are set. faulty_machine.c lists them."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        source, library = Path(__file__).with_suffix(".c"), folder / "faults.so"
        subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", library], check=True)
        self.env = {"LD_PRELOAD": str(library), "FAULTS": str(folder)}

    def set(self, fault, value=""):
        (self.folder / "draft").write_text(str(value))
        (self.folder / "draft").replace(self.folder / fault)

    def clear(self, fault):
        (self.folder / fault).unlink(missing_ok=True)


def damage(state, table, count, at=None):
    """Zeroes bytes of a table's first leaf, by default those at its end, where the rows are."""
    with closing(sqlite3.connect(state / "state.db")) as database:
        query = "SELECT min(pageno) FROM dbstat WHERE name = ? AND pagetype = 'leaf'"
        ((page,),) = database.execute(query, [table])
    with (state / "state.db").open("r+b") as file:
        file.seek((page - 1) * PAGE + (PAGE - count if at is None else at))
        file.write(bytes(count))


def remove_checksums(state):
    """Writes the database afresh with plain pages, as in format 1, so that it can be edited."""
    with closing(sqlite3.connect(state / "plain.db")) as plain:
        plain.execute("ATTACH ? AS old", [str(state / "state.db")])
        tables = "SELECT name, sql FROM old.sqlite_master WHERE type = 'table'"
        for name, definition in plain.execute(tables).fetchall():
            plain.executescript(f"{definition}; INSERT INTO main.{name} SELECT * FROM old.{name}")
        for pragma in ("application_id", "user_version"):
            ((value,),) = plain.execute(f"PRAGMA old.{pragma}")
            plain.execute(f"PRAGMA main.{pragma} = {value}")
        plain.executescript("DETACH old; PRAGMA journal_mode = WAL")
    (state / "plain.db").replace(state / "state.db")
