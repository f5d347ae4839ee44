"""A long fit says how far it has come, to whoever has asked to hear."""

import contextlib
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

_listener: ContextVar[Callable[[str, float], None] | None] = ContextVar("listener", default=None)


def report(stage: str, share: float) -> None:
    if listener := _listener.get():
        listener(stage, share)


@contextlib.contextmanager
def shown(wanted: bool | None) -> Iterator[None]:
    """On standard error: a bar in a terminal or a notebook, else a line for each stage. With None, only what
    takes over two seconds is shown."""
    if wanted is False:
        yield
        return
    start, stages = time.monotonic(), {}
    with contextlib.ExitStack() as stack:
        bar = None

        def listen(stage: str, share: float) -> None:
            nonlocal bar
            if wanted is None and time.monotonic() < start + 2:
                return
            if bar is None:
                from rich.console import Console
                from rich.progress import Progress

                console = Console(stderr=True)
                live = console.is_terminal or console.is_jupyter
                bar = stack.enter_context(Progress(console=console, transient=True, disable=not live))
            if stage not in stages:
                stages[stage] = bar.add_task(stage, total=1)
                if bar.disable:
                    bar.console.print(stage, markup=False, highlight=False)
            bar.update(stages[stage], completed=share)

        stack.callback(_listener.reset, _listener.set(listen))
        yield
