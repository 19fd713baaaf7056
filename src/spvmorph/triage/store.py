"""A hunt's state, in SQLite. Every other file of its folder is written from this."""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from spvmorph.errors import InputError
from spvmorph.files import blaming
from spvmorph.triage.finding import DAMAGE, Files, Finding, Sighting

Note = TypeVar("Note")

DATABASE = "hunt.sqlite"
FINDINGS, REPORT, BUCKETS, OWN_FAULTS = "findings.json", "report.html", "buckets", "own-faults"
# A finding waits until its cause is known. It then opens a bucket, which may later prove to be part of another.
WAITING, BUCKET, MERGED = "waiting", "bucket", "merged"
# A fault of spvmorph's, never of a target.
OURS = "ours"

# Script N takes a database from schema version N to N + 1. Never edit one: append the next.
_MIGRATIONS = [
    """
    CREATE TABLE notes (name TEXT PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT, state TEXT NOT NULL, number INTEGER NOT NULL, signature TEXT NOT NULL,
        count INTEGER NOT NULL, seconds REAL NOT NULL, parent INTEGER, published INTEGER NOT NULL, finding TEXT NOT NULL
    );
    CREATE TABLE files (entry INTEGER NOT NULL, name TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (entry, name));
    CREATE TABLE failed_references (key TEXT PRIMARY KEY);
    """,
    "ALTER TABLE entries ADD COLUMN bug TEXT NOT NULL DEFAULT '{}';",
]
SCHEMA_VERSION = len(_MIGRATIONS)


@dataclass
class Bug:
    """What a bucket learns of its bug beyond the one case that it keeps."""

    id: str = ""
    # Inside the hunt's folder.
    folder: str = ""
    # False if a baseline holds it.
    is_new: bool = True
    sightings: list[Sighting] = field(default_factory=list)
    # The forms of step, and the passes, that bring it on. See `corpus.avoidance` for the numbers.
    blames: dict[str, float] = field(default_factory=dict)


@dataclass
class Entry:
    id: int
    state: str
    # A bucket's number and signature are set when it opens.
    number: int
    signature: str
    count: int
    # How long the hunt had run when it was first seen.
    seconds: float
    # The id of the entry that it was merged into.
    parent: int | None
    # Whether its folder is up to date.
    published: bool
    finding: Finding
    bug: Bug = field(default_factory=Bug)


class Store:
    """Holds the folder's lock while open. Changes last once `commit` returns."""

    def __init__(self, folder: Path, create: bool = False, as_copy: bool = False) -> None:
        """With `as_copy` the folder is only read, and changes go to a temporary copy."""
        self.folder = folder
        self._path = folder / DATABASE
        with blaming(folder):
            if not self._path.is_file():
                _make_room(folder, create)
        with self._explaining():
            self._db = sqlite3.connect("" if as_copy else self._path, timeout=0.5)
        try:
            if as_copy:
                self._copy()
            self._lock_and_migrate(create)
        except BaseException:
            self._db.close()
            raise

    def _copy(self) -> None:
        address = f"{self._path.resolve().as_uri()}?mode=ro"
        with self._explaining(), closing(sqlite3.connect(address, timeout=0.5, uri=True)) as original:
            # A backup would wait for ever for a running hunt's lock.
            original.execute("BEGIN").execute("SELECT 1 FROM sqlite_master").fetchall()
            original.backup(self._db)

    def _lock_and_migrate(self, create: bool) -> None:
        # The lock is the operating system's, so it ends with the process, however that ends.
        self._run("PRAGMA locking_mode = EXCLUSIVE")
        self._run("BEGIN EXCLUSIVE")
        [(version,)] = self._run("PRAGMA user_version")
        is_foreign = version < 0 or (not version and self._run("SELECT 1 FROM sqlite_master"))
        # Unlike a commit, this leaves an empty file empty.
        self._db.rollback()
        if is_foreign:
            raise InputError(self._path, "not a hunt's store: another program wrote it")
        if not version:
            # An empty file makes no hunt's folder of this one.
            _make_room(self.folder, create)
        if version > SCHEMA_VERSION:
            raise InputError(self._path, f"written by a later spvmorph (schema {version}); upgrade to open it")
        for number, script in enumerate(_MIGRATIONS[version:], version + 1):
            with self._explaining():
                self._db.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def commit(self) -> None:
        with self._explaining():
            self._db.commit()

    def note(self, name: str, read: Callable[[Any], Note] = lambda stored: stored) -> Note:
        """What `read` makes of the note's JSON, or of None if there is no such note."""
        rows = self._run("SELECT json FROM notes WHERE name = ?", name)
        with self._reading(f"the note {name!r}"):
            return read(json.loads(rows[0][0]) if rows else None)

    def set_note(self, name: str, value: object) -> None:
        self._run("INSERT OR REPLACE INTO notes VALUES (?, ?)", name, json.dumps(value))

    def entries(self) -> list[Entry]:
        rows = self._run("SELECT * FROM entries ORDER BY id")
        with self._reading("a finding"):
            return [_entry_of(*row) for row in rows]

    def add(self, finding: Finding, files: Files, seconds: float) -> Entry:
        [(made,)] = self._run(
            "INSERT INTO entries VALUES (NULL, ?, 0, '', 1, 0, NULL, 0, '', '') RETURNING id", WAITING
        )
        entry = Entry(made, WAITING, 0, "", 1, seconds, None, False, finding)
        self.save(entry, files)
        return entry

    def save(self, entry: Entry, files: Files | None = None) -> None:
        """`files`, if given, take the place of all the entry's files."""
        row = vars(entry) | {"finding": json.dumps(entry.finding.to_json()), "bug": json.dumps(vars(entry.bug))}
        self._run("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *row.values())
        if files is not None:
            self._run("DELETE FROM files WHERE entry = ?", entry.id)
            for name, data in files.items():
                self._run("INSERT INTO files VALUES (?, ?, ?)", entry.id, name, data)

    def remove(self, entry: Entry) -> None:
        self._run("DELETE FROM files WHERE entry = ?", entry.id)
        self._run("DELETE FROM entries WHERE id = ?", entry.id)

    def files(self, entry: Entry) -> Files:
        return dict(self._run("SELECT name, data FROM files WHERE entry = ? ORDER BY name", entry.id))

    def first_time(self, key: str) -> bool:
        """Note that a reference fails in some way. False if that was known."""
        return bool(self._run("INSERT OR IGNORE INTO failed_references VALUES (?) RETURNING key", key))

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._explaining():
            return self._db.execute(statement, values).fetchall()

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except DAMAGE:
            raise InputError(self._path, f"damaged: {what} cannot be read") from None

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise InputError(self.folder, "a hunt is running in this folder") from None
            if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise InputError(self._path, f"{error}; make room, and the same command goes on") from None
            raise InputError(self._path, str(error)) from None


def folder_of(entry: Entry) -> str:
    """Inside the hunt's folder. It never changes."""
    cause = entry.finding.cause
    target = re.sub(r"[^A-Za-z0-9]+", "-", cause.target.partition(":")[0]).strip("-")[:40]
    return (
        entry.bug.folder
        or f"{OWN_FAULTS if entry.state == OURS else BUCKETS}/{entry.number:03}-{target}-{cause.outcome}"
    )


def _entry_of(*row: Any) -> Entry:
    entry = Entry(*row)
    entry.number, entry.finding = int(entry.number), Finding.from_json(json.loads(row[-2]))
    entry.bug = bug = Bug(**json.loads(row[-1]))
    bug.sightings = [Sighting(*each) for each in bug.sightings]
    bug.blames = {form: float(score) for form, score in bug.blames.items()}
    if not re.fullmatch(r"([0-9a-f]{12})? (buckets/[\w-]+)?", f"{bug.id} {bug.folder}"):
        raise ValueError("not an id or a folder of ours")
    return entry


def _make_room(folder: Path, create: bool) -> None:
    if not create:
        raise InputError(folder, f"not a hunt's folder: it has no {DATABASE}, or an empty one")
    for name in (FINDINGS, REPORT, BUCKETS, OWN_FAULTS):
        if (folder / name).exists():
            raise InputError(folder, f"holds {name} but no {DATABASE}, and a hunt would overwrite it")
    if folder.exists() and not folder.is_dir():
        raise InputError(folder, "not a folder")
    folder.mkdir(parents=True, exist_ok=True)
