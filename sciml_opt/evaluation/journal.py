"""The journal: a SQLite file that commits each call as it finishes."""

import json
import sqlite3
import threading
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sciml_opt.errors import InputError, RunError
from sciml_opt.problem.variables import Value

FORMAT = 1
_APPLICATION = int.from_bytes(b"SciM")
_RESERVE = 1 << 19
_SCHEMA = f"""
BEGIN;
CREATE TABLE calls (
    id INTEGER PRIMARY KEY AUTOINCREMENT, role TEXT NOT NULL, round INTEGER NOT NULL, variables TEXT NOT NULL,
    expected TEXT NOT NULL, outputs TEXT, reason TEXT, seconds REAL, checksum INTEGER
);
CREATE TABLE records (key TEXT PRIMARY KEY, value TEXT NOT NULL, surrogate BLOB, checksum INTEGER);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@dataclass(frozen=True)
class Outcome:
    """Every number that the model returned, used by the goal or not. `reason` says why it gave none."""

    outputs: Mapping[str, float]
    reason: str | None = None
    seconds: float = 0.0


@dataclass(frozen=True)
class Call:
    id: int
    # Why the point was chosen, and its certificate round: 0 for a search call.
    role: str
    round: int
    variables: Mapping[str, Value]
    # Each output's predicted mean and standard deviation when the point was chosen.
    expected: Mapping[str, list[float]] = field(default_factory=dict)
    # None until the call has finished.
    outcome: Outcome | None = None


def _checksum(*parts: Any) -> int:
    return zlib.crc32(json.dumps(parts).encode())


def _sealed(call: Call, outcome: Outcome | None) -> int:
    said = outcome and (outcome.outputs, outcome.reason)
    return _checksum(call.role, call.round, call.variables, call.expected, said)


class Journal:
    """Calls, in memory and on disk, and named records: JSON, each optionally with a saved surrogate."""

    def __init__(self, path: Path, reading: bool = False) -> None:
        self.path, self.reading, self._lock = path, reading, threading.RLock()
        self._reserve, self._full = path.with_name(".reserve"), False
        with self._guard():
            self._db = sqlite3.connect(path, isolation_level=None, timeout=30, check_same_thread=False)
            try:
                with self._reading():
                    self.calls = self._open()
            except BaseException:
                self._db.close()
                raise
        self.pending = {number: call for number, call in self.calls.items() if call.outcome is None}
        # Finished calls for each round, with the search as round 0, and the rows that came from tables.
        self.counts = Counter(self._account(call) for call in self.calls.values() if call.outcome)

    @staticmethod
    def _account(call: Call) -> int | None:
        return None if call.role == "data" else call.round

    @property
    def spent(self) -> int:
        return self.counts.total() - self.counts[None]

    def _open(self) -> dict[int, Call]:
        self._db.execute("PRAGMA synchronous = FULL")
        # A write-ahead log would not work on a network drive. Reusing the rollback file saves most of its cost.
        self._db.execute("PRAGMA journal_mode = PERSIST")
        if not self._db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            self._db.executescript(_SCHEMA)
        if self._db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise InputError(f"{self.path} is not a sciml_opt journal. Choose another output folder.")
        if (version := self._db.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
            raise InputError(f"{self.path} has format {version}, which needs a newer sciml_opt.")
        calls = {}
        for number, role, round_, variables, expected, outputs, *rest, checksum in self._db.execute(
            "SELECT * FROM calls"
        ):
            outcome = None if outputs is None else Outcome(json.loads(outputs), *rest)
            calls[number] = Call(number, role, round_, json.loads(variables), json.loads(expected), outcome)
            if checksum != _sealed(calls[number], outcome):
                raise ValueError(f"call {number} is not as it was written")
        return calls

    def close(self) -> None:
        with self._lock:
            self._db.close()
        if not self.reading:
            self._reserve.unlink(missing_ok=True)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (sqlite3.Error, OSError) as error:
            raise RunError(f"Cannot use the journal {self.path}: {error}.") from error

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (ValueError, TypeError) as error:
            raise RunError(f"The journal {self.path} is damaged: {error}.") from None

    @contextmanager
    def together(self) -> Iterator[None]:
        """Everything written inside reaches the disk whole, or not at all."""
        with self._guard():
            if self._db.in_transaction:
                yield
            else:
                self._db.execute("BEGIN IMMEDIATE")
                with self._db:
                    yield

    def make_room(self) -> None:
        """Before calls start: set disk space aside, so that their results can be stored even if the disk fills."""
        with self._guard():
            if self._full:
                raise OSError("the disk is full. Every finished call is saved; free some space and run again")
            if not self._reserve.exists() or self._reserve.stat().st_size < _RESERVE:
                self._reserve.write_bytes(bytes(_RESERVE))

    def add(
        self,
        role: str,
        round_: int,
        variables: Mapping[str, Value],
        expected: Mapping[str, list[float]],
        outcome: Outcome | None = None,
    ) -> Call:
        with self.together():
            call = Call(0, role, round_, variables, expected)
            row = self._db.execute(
                "INSERT INTO calls (role, round, variables, expected, checksum) VALUES (?, ?, ?, ?, ?)",
                (role, round_, json.dumps(variables), json.dumps(expected), _sealed(call, None)),
            )
            call = replace(call, id=row.lastrowid or 0)
            self.calls[call.id] = self.pending[call.id] = call
            if outcome is not None:
                self.store([call], [outcome])
                self.note([call], [outcome])
        return self.calls[call.id]

    def store(self, calls: Sequence[Call], outcomes: Sequence[Outcome]) -> None:
        """Commit outcomes to the disk, from any thread. `note` then adds them to the calls in memory."""
        rows = [
            (json.dumps(o.outputs), o.reason, o.seconds, _sealed(call, o), call.id)
            for call, o in zip(calls, outcomes, strict=True)
        ]

        def write() -> None:
            with self.together():
                self._db.executemany(
                    "UPDATE calls SET outputs = ?, reason = ?, seconds = ?, checksum = ? WHERE id = ?", rows
                )

        with self._lock:
            nested = self._db.in_transaction
            try:
                write()
            except RunError:
                if nested or not self._reserve.exists():
                    raise
                self._reserve.unlink()
                self._full = True
                write()

    def note(self, calls: Sequence[Call], outcomes: Sequence[Outcome]) -> None:
        for call, outcome in zip(calls, outcomes, strict=True):
            self.calls[call.id] = replace(self.calls[call.id], outcome=outcome)
            self.counts[self._account(call)] += self.pending.pop(call.id, None) is not None

    def drop(self, calls: list[Call]) -> None:
        with self.together():
            self._db.executemany("DELETE FROM calls WHERE id = ?", [(call.id,) for call in calls])
        for call in calls:
            del self.calls[call.id]
            self.counts[self._account(call)] -= self.pending.pop(call.id, None) is None

    def put(self, key: str, value: Any, surrogate: bytes | None = None) -> None:
        with self.together():
            row = key, json.dumps(value)
            self._db.execute("REPLACE INTO records VALUES (?, ?, ?, ?)", (*row, surrogate, _checksum(*row)))

    def get(self, key: str) -> Any:
        """None where there is no such record."""
        with self._guard(), self._reading():
            row = self._db.execute("SELECT value, checksum FROM records WHERE key = ?", (key,)).fetchone()
            if row and row[1] != _checksum(key, row[0]):
                raise ValueError(f"its record {key!r} is not as it was written")
        return row and json.loads(row[0])

    def surrogate(self, key: str) -> bytes | None:
        with self._guard():
            row = self._db.execute("SELECT surrogate FROM records WHERE key = ?", (key,)).fetchone()
        return row and row[0]
