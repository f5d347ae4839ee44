"""The progress display, on standard error: a live bar in a terminal, and a line now and then in a log."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from sciml_opt.evaluation.journal import Call
from sciml_opt.study.runner import Watcher

_LOG_SECONDS = 15


class _Messages(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__(logging.INFO)
        self.console = console

    def emit(self, record: logging.LogRecord) -> None:
        self.console.print(record.getMessage(), markup=False, highlight=False, soft_wrap=True)


@contextmanager
def progress_display(budget: int, shown: bool, bar: bool = True) -> Iterator[Watcher]:
    if not shown:
        yield lambda call, done, failed: None
        return
    console = Console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    display = Progress(*columns, console=console, transient=True, disable=not (bar and console.is_terminal))
    task, last = display.add_task("Starting", total=budget), ("", 0.0)

    def watch(call: Call, done: int, failed: int) -> None:
        nonlocal last
        stage = "Certifying" if call.round else "Sampling" if call.role == "initial" else "Searching"
        text = f"{stage}: call {done + 1} of at most {budget}" + (f", {failed} failed" if failed else "")
        display.update(task, description=text, completed=done)
        if not console.is_terminal and (stage != last[0] or time.monotonic() > last[1] + _LOG_SECONDS):
            console.print(text, highlight=False)
            last = stage, time.monotonic()

    log, handler = logging.getLogger("sciml_opt"), _Messages(console)
    level = log.level
    log.addHandler(handler)
    log.setLevel(min(log.getEffectiveLevel(), logging.INFO))
    try:
        with display:
            yield watch
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
