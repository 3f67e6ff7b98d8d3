"""Progress on stderr. Silent unless the caller asks for it, as the CLI does."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import track as track_with_bar
from rich.text import Text

Item = TypeVar("Item")
_console: ContextVar[Console | None] = ContextVar("console", default=None)


@contextmanager
def showing_on(console: Console | None) -> Iterator[None]:
    """Send progress to `console` inside this block, or nowhere."""
    token = _console.set(console)
    try:
        yield
    finally:
        _console.reset(token)


@contextmanager
def show_progress() -> Iterator[None]:
    """Show the stages of any jaxmorph call made inside this block."""
    with showing_on(Console(stderr=True, highlight=False, markup=False, soft_wrap=True)):
        yield


def console() -> Console | None:
    """Where progress goes now; None when it is not wanted."""
    return _console.get()


@contextmanager
def stage(description: str) -> Iterator[None]:
    """Name the work inside the block: a spinner on a terminal, a line in a log."""
    shown = console()
    if shown is None:
        yield
    elif shown.is_terminal:
        start = time.perf_counter()
        with shown.status(Text(description)):
            yield
        shown.print(f"{description}: {time.perf_counter() - start:.1f} s", style="dim")
    else:
        shown.print(f"{description}...")
        yield


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Iterate under one bar, hiding the stages of each item."""
    shown = console()
    if shown is None:
        yield from items
        return
    with showing_on(None):
        yield from track_with_bar(items, escape(description), total=total, console=shown)
