"""A progress bar on a terminal, and the words of a summary."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn


@contextmanager
def progress_bar(title: str, quiet: bool = False) -> Iterator[Callable[[float | None], None]]:
    """Show a bar on standard error, if that is a terminal. Yields a call that takes the share done.

    Until it is called with a number, the bar only shows that work goes on.
    """
    if quiet or not sys.stderr.isatty():
        yield lambda share: None
        return
    columns = *Progress.get_default_columns()[:3], TimeElapsedColumn()
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)
        yield lambda share: bar.update(task, total=None if share is None else 1, completed=share)


def say(message: str, quiet: bool = False) -> None:
    """Tell the user something, on standard error."""
    if not quiet:
        click.echo(message, err=True)


def counted(number: int, noun: str) -> str:
    """A number with its noun.

    >>> counted(1, "row"), counted(1200, "community")
    ('1 row', '1,200 communities')
    """
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"
