"""A model in a process of its own, so that a crash or a hang costs one call and nothing more."""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from sciml_opt.errors import RunError
from sciml_opt.evaluation.command import ending, pause_if_terminated
from sciml_opt.evaluation.journal import Call, Outcome

_START = "import sys; sys.path[:] = sys.argv[1:]; from sciml_opt.evaluation.process import serve; serve()"


def _kill_tree(pid: int) -> None:
    """Its descendants, even those in another session, and then its process group, which has the orphans."""
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        if pid != os.getpid():
            root.suspend()  # or it would report its solver's death as a failed call
        for process in [*root.children(recursive=True), *[root] * (os.name != "posix")]:
            with contextlib.suppress(psutil.Error):
                process.kill()
    with contextlib.suppress(OSError):
        if os.name == "posix":
            os.killpg(pid, signal.SIGKILL)


class ModelProcess:
    """Started at the first call, and again after it has died. One thread calls it; any may close it."""

    def __init__(self, packed: bytes, out: Path, timeout: float | None) -> None:
        """`packed` is a pickled function that loads the model."""
        self.packed, self.out, self.timeout = packed, out, timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._closed, self._lock = False, threading.Lock()

    def _exchange(self, request: Any) -> Any:
        assert self._process and self._process.stdin and self._process.stdout
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        answer = pickle.load(self._process.stdout)  # noqa: S301 - from our own child
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _start(self) -> None:
        with self._lock:
            if self._closed:
                raise RunError("The run has ended.")
            command = [sys.executable, "-c", _START, *(str(Path(entry).absolute()) for entry in sys.path)]
            pipe = subprocess.PIPE
            process = self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, start_new_session=True
            )

        def mourn() -> None:
            """What it forked would otherwise hold the pipe open."""
            process.wait()
            _kill_tree(process.pid)

        threading.Thread(target=mourn, daemon=True).start()
        try:
            self._exchange((self.packed, self.out))
        except (EOFError, OSError):
            raise RunError(
                f"The model's process {ending(process.wait())} while it was loading the model."
            ) from None

    def run(self, calls: Sequence[Call]) -> list[Outcome]:
        if self._process is None or self._process.poll() is not None:
            self._start()
        process = self._process
        assert process is not None
        limit, start = (self.timeout or 0) * len(calls), time.perf_counter()
        timer = threading.Timer(limit, _kill_tree, [process.pid])
        if limit:
            timer.start()
        try:
            return self._exchange(calls)
        except (EOFError, OSError, pickle.UnpicklingError):
            seconds, status = time.perf_counter() - start, process.wait()
        finally:
            timer.cancel()
        pause_if_terminated(status)
        if self._closed:
            raise RunError("The run has ended.")
        reason = (
            f"Timeout: no result in {self.timeout:g} s."
            if 0 < limit <= seconds
            else f"The model's process {ending(status)}."
        )
        return [Outcome({}, reason, seconds / len(calls))] * len(calls)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._process is not None and self._process.poll() is None:
                _kill_tree(self._process.pid)


def serve() -> None:
    """The child's side. It ends, with all that it started, as soon as its parent is gone."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(requests))  # noqa: S301 - from our own parent
        finally:
            _kill_tree(os.getpid())

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    model = out = None
    while True:
        request, answer = inbox.get(), None
        try:
            if model is None:
                model, out = pickle.loads(request[0])(), request[1]  # noqa: S301
            else:
                answer = model.run(request, out)
        except Exception as error:
            answer = (
                error
                if isinstance(error, RunError)
                else RunError(f"A worker could not run the model: {error!r}")
            )
        try:
            pickle.dump(answer, answers)
            answers.flush()
        except BrokenPipeError:
            listener.join()  # to exit now would spare the processes that it has yet to end
