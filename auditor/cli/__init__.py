"""Commands and terminal output."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from importlib.metadata import version
from typing import Annotated

import typer

from auditor.cli import audits, harden, inputs
from auditor.cli.terminal import guarded
from auditor.core.memory import collect_garbage_rarely
from auditor.core.threads import let_idle_threads_sleep

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    audits.run,
    audits.demo,
    inputs.init,
    inputs.stats,
    inputs.check,
    audits.render,
    harden.harden,
    inputs.schema,
):
    app.command()(guarded(command))


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"privacy-auditor {version('privacy-auditor')}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Test your own tabular models and embedding access traces for privacy leaks.

    Exit codes: 0 pass, 1 a rule is breached, 2 the audit could not run, 3 undecided.
    """


def main() -> None:
    """Set the process up for short runs and clean cancellation, then run the command line."""
    let_idle_threads_sleep()
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a letter of a target's name
        sys.stdout.reconfigure(errors="backslashreplace")
    if not os.environ.get("AUDITOR_DEBUG"):
        # Libraries warn about the attacks' own models, and scikit-learn's threads reset the filters.
        warnings.showwarning = lambda *_arguments, **_keywords: None
    collect_garbage_rarely()
    atexit.register(gc.freeze)
    # A cancelled CI job unwinds like Ctrl-C, which removes temporary trace data.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    app()
