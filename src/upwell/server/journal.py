"""What a server must not lose, in one SQLite file: the events that it took in, hidden items and erased users."""

import hashlib
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from upwell.data.ids import id_key
from upwell.errors import InputError

FORMAT_VERSION = 1
FILE = "events.sqlite"

_APPLICATION = 0x7570776C  # "upwl"
_WAIT_SECONDS = 5
_PAGE = 100_000
# Ids have no column type, so a number stays a number and text stays text. `erased` holds only keyed hashes.
_SCHEMA = f"""
BEGIN;
CREATE TABLE events (
    user_id NOT NULL, item_id NOT NULL, time INTEGER NOT NULL, rating REAL, weight REAL, event_id TEXT UNIQUE
);
CREATE TABLE hidden (item_id TEXT PRIMARY KEY);
CREATE TABLE erased (digest BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE facts (name TEXT PRIMARY KEY, value);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Row(NamedTuple):
    user_id: str | int
    item_id: str | int
    time: int  # microseconds
    rating: float | None = None
    weight: float | None = None
    event_id: str | None = None


class Journal:
    """One thread at a time may use it. A method returns only once its change is on the disk."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._key = database, b""

    @staticmethod
    @contextmanager
    def opened(folder: Path, writing: bool) -> Iterator["Journal"]:
        path = folder / FILE
        if not (writing or path.is_file()):
            raise InputError(f"{folder} is not a server's folder: it has no {FILE}.")
        try:
            with closing(sqlite3.connect(path, _WAIT_SECONDS, check_same_thread=False)) as database:
                journal = Journal(database)
                journal._check(path, writing)
                yield journal
        except sqlite3.Error as error:
            raise InputError(f"{path} cannot be used: {error}.") from error

    def _check(self, path: Path, writing: bool) -> None:
        application, version = (self._one(f"PRAGMA {name}") for name in ("application_id", "user_version"))
        blank = not self._one("SELECT count(*) FROM sqlite_master")
        if application != _APPLICATION and not (blank and writing):
            raise InputError(f"{path} is not upwell's. Name another folder.")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, which is newer than this upwell reads. Upgrade upwell."
            )
        if writing:
            self._database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON;")
            if blank:
                self._database.executescript(_SCHEMA)
            self._database.create_function("id_key", 1, id_key, deterministic=True)
            if self.fact("key") is None:
                self.record("key", secrets.token_bytes(32))
            self._key = self.fact("key")

    def _one(self, query: str, *values: object) -> Any:
        return next(iter(self._database.execute(query, values).fetchall()), [None])[0]

    def fact(self, name: str) -> Any:
        return self._one("SELECT value FROM facts WHERE name = ?", name)

    def record(self, name: str, value: object) -> None:
        if value != self.fact(name):
            with self._database:
                self._database.execute("REPLACE INTO facts VALUES (?, ?)", (name, value))

    def append(self, rows: Sequence[Row]) -> list[bool]:
        """All or nothing. Returns which are new: one is not if its `event_id` has been seen."""
        query = (
            "INSERT INTO events SELECT ?, ?, ?, ?, ?, ? WHERE NOT EXISTS (SELECT 1 FROM erased WHERE digest = ?) "
            "ON CONFLICT (event_id) DO NOTHING"
        )
        with self._database:
            return [
                self._database.execute(query, (*row, row.event_id and self._digest("event", row.event_id))).rowcount > 0
                for row in rows
            ]

    def pages(self) -> Iterator[list[tuple[Any, ...]]]:
        """Every event, in the order of arrival, with the fields of `Row`."""
        cursor = self._database.execute("SELECT * FROM events ORDER BY rowid")
        while page := cursor.fetchmany(_PAGE):
            yield page

    def hidden(self) -> set[str]:
        return {item for (item,) in self._database.execute("SELECT item_id FROM hidden")}

    def hide(self, item: str, hidden: bool) -> None:
        query = "REPLACE INTO hidden VALUES (?)" if hidden else "DELETE FROM hidden WHERE item_id = ?"
        with self._database:
            self._database.execute(query, (item,))

    def erase(self, user: str, as_item: bool) -> None:
        """Leaves hashes that stop the source log, or a retry of an old event, from bringing the user back."""
        query = "DELETE FROM events WHERE id_key(user_id) = :user OR (:as_item AND id_key(item_id) = :user)"
        with self._database:
            gone = self._database.execute(f"{query} RETURNING event_id", {"user": user, "as_item": as_item}).fetchall()
            digests = [self._digest("user", user), *(self._digest("event", name) for (name,) in gone if name)]
            self._database.executemany("REPLACE INTO erased VALUES (?)", ([digest] for digest in digests))
            self._database.execute("DELETE FROM hidden WHERE ? AND item_id = ?", (as_item, user))
            self._database.execute("REPLACE INTO facts VALUES ('unscrubbed', 1)")

    def scrub(self) -> bool:
        """After `erase`, the write-ahead log still has the old pages. Returns False if a reader still holds them."""
        if not self.fact("unscrubbed"):
            return True
        self._one("PRAGMA busy_timeout = 0")  # or new events would wait for that reader too
        try:
            if self._one("PRAGMA wal_checkpoint(TRUNCATE)"):
                return False
        finally:
            self._one(f"PRAGMA busy_timeout = {_WAIT_SECONDS * 1_000}")
        self.record("unscrubbed", None)
        return True

    def erased_among(self, users: Iterable[object]) -> list[str]:
        digests = {digest for (digest,) in self._database.execute("SELECT digest FROM erased")}
        return [key for key in map(id_key, users) if self._digest("user", key) in digests] if digests else []

    def _digest(self, kind: str, name: str) -> bytes:
        return hashlib.blake2b(name.encode(), key=self._key, person=kind.encode(), digest_size=16).digest()
