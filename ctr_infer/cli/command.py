"""Runs a function as a command that fails with a line or two, not a traceback."""

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from signal import SIG_DFL, SIGHUP, SIGTERM, default_int_handler, getsignal, signal
from typing import NoReturn

import typer

from ctr_infer.errors import InputError

INTERRUPTED = 130  # as typer and shells report Ctrl-C


def run_command(
    name: str,
    function: Callable[..., None],
    arguments: Sequence[str] | None = None,
    *,
    epilog: str | None = None,
) -> None:
    """Parses `arguments`, by default the process's own, for `function`, calls it and exits.

    The status is 0 for success, 1 for bad input or a failing disk, and 2 for bad usage.
    """
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(epilog=epilog, context_settings={"help_option_names": ["-h", "--help"]})(function)
    try:
        typer.main.get_command(app).main(arguments, prog_name=name)
    except InputError as error:
        _fail(f"{name}: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        _fail(f"{name}: {where}{error.strerror or error}")
    except SystemExit as ending:
        if ending.code == INTERRUPTED:
            _fail(f"{name}: interrupted", INTERRUPTED)
        raise
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # all that DuckDB leaves of a Ctrl-C
            _fail(f"{name}: interrupted", INTERRUPTED)
        raise


@contextmanager
def interrupted_when_stopped() -> Iterator[None]:
    """Makes `kill` or a closed terminal act as Ctrl-C does, so that scratch files are removed."""
    stops = [x for x in (SIGTERM, SIGHUP) if getsignal(x) == SIG_DFL]  # nohup ignores SIGHUP
    for each in stops:
        signal(each, default_int_handler)
    try:
        yield
    finally:
        for each in stops:
            signal(each, SIG_DFL)


def require_files(*patterns: str | None) -> None:
    """Refuses a misspelt name at once. A command imports what is slow only after this."""
    from ctr_infer.data.read.sources import expand

    for each in filter(None, patterns):
        expand(each)


def comma_separated(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _fail(message: str, status: int = 1) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)
