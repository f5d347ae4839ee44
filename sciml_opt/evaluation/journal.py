"""The journal: a SQLite file that commits each call as it finishes."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sciml_opt.errors import InputError, RunError
from sciml_opt.problem.variables import Value

FORMAT = 1
_APPLICATION = int.from_bytes(b"SciM")
_SCHEMA = f"""
BEGIN;
CREATE TABLE calls (
    id INTEGER PRIMARY KEY, role TEXT NOT NULL, round INTEGER NOT NULL, variables TEXT NOT NULL,
    expected TEXT NOT NULL, outputs TEXT, reason TEXT, seconds REAL
);
CREATE TABLE records (key TEXT PRIMARY KEY, value TEXT NOT NULL, surrogate BLOB);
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


class Journal:
    """Calls, in memory and on disk, and named records: JSON, each optionally with a saved surrogate."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._guard():
            self._db = sqlite3.connect(path, isolation_level=None, timeout=30)
            try:
                self.calls = self._open()
            except BaseException:
                self._db.close()
                raise

    def _open(self) -> dict[int, Call]:
        self._db.execute("PRAGMA synchronous = FULL")
        if not self._db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            self._db.executescript(_SCHEMA)
        if self._db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            raise InputError(f"{self.path} is not a sciml_opt journal. Choose another output folder.")
        if (version := self._db.execute("PRAGMA user_version").fetchone()[0]) != FORMAT:
            raise InputError(f"{self.path} has format {version}, which needs a newer sciml_opt.")
        calls = {}
        for number, role, round_, variables, expected, outputs, *rest in self._db.execute(
            "SELECT * FROM calls"
        ):
            outcome = None if outputs is None else Outcome(json.loads(outputs), *rest)
            calls[number] = Call(number, role, round_, json.loads(variables), json.loads(expected), outcome)
        return calls

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise RunError(f"Cannot use the journal {self.path}: {error}.") from error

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

    def add(
        self, role: str, round_: int, variables: Mapping[str, Value], expected: Mapping[str, list[float]]
    ) -> Call:
        with self.together():
            row = self._db.execute(
                "INSERT INTO calls (role, round, variables, expected) VALUES (?, ?, ?, ?)",
                (role, round_, json.dumps(variables), json.dumps(expected)),
            )
        call = Call(row.lastrowid or 0, role, round_, variables, expected)
        self.calls[call.id] = call
        return call

    def finish(self, call: Call, outcome: Outcome) -> Call:
        with self.together():
            self._db.execute(
                "UPDATE calls SET outputs = ?, reason = ?, seconds = ? WHERE id = ?",
                (json.dumps(outcome.outputs), outcome.reason, outcome.seconds, call.id),
            )
        self.calls[call.id] = replace(call, outcome=outcome)
        return self.calls[call.id]

    def drop(self, calls: list[Call]) -> None:
        with self.together():
            self._db.executemany("DELETE FROM calls WHERE id = ?", [(call.id,) for call in calls])
        for call in calls:
            del self.calls[call.id]

    def put(self, key: str, value: Any, surrogate: bytes | None = None) -> None:
        with self.together():
            self._db.execute("REPLACE INTO records VALUES (?, ?, ?)", (key, json.dumps(value), surrogate))

    def get(self, key: str) -> Any:
        """None where there is no such record."""
        with self._guard():
            row = self._db.execute("SELECT value FROM records WHERE key = ?", (key,)).fetchone()
        return row and json.loads(row[0])

    def surrogate(self, key: str) -> bytes | None:
        with self._guard():
            row = self._db.execute("SELECT surrogate FROM records WHERE key = ?", (key,)).fetchone()
        return row and row[0]
