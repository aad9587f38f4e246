"""What the commands print. Results go to standard output; progress and errors to standard error."""

import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from auditor.core.errors import InputError
from auditor.core.report import Finding, Report
from auditor.report import Written
from auditor.report.sections import worst_first
from auditor.report.standing import Standing, standings
from auditor.report.wording import Wording, printable

COLOURS = {"fail": "red", "inconclusive": "yellow", "known": "yellow", "advisory": "yellow", "pass": "green"}


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Print no more once the reader has gone, as after `| head`. Rich would exit with 1: a breach."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def say(*parts: str | tuple[str, str], error: bool = False) -> None:
    """Print one line. Each part is text, or text with a style; nothing in it is read as markup."""
    styled = [(part, "") if isinstance(part, str) else part for part in parts]
    _Console(stderr=error, soft_wrap=True).print(
        Text.assemble(*((printable(t), style) for t, style in styled))
    )


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command so that any error exits with 2, as Python's own 1 would read as a breached rule."""

    @wraps(command)
    def run(*args: object, **kwargs: object) -> None:
        try:
            command(*args, **kwargs)
        except typer.Exit:
            raise
        except InputError as error:
            for problem in error.problems:
                say(("error: ", "bold red"), str(problem), error=True)
            raise typer.Exit(2) from None
        except Exception as error:
            _report_fault(error)
            raise typer.Exit(2) from None

    return run


def _report_fault(error: Exception) -> None:
    if os.environ.get("AUDITOR_DEBUG"):
        traceback.print_exception(error)
        return
    # A library's message may quote a user id or a row, so only its kind and place are shown.
    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if Path(frame.filename).is_relative_to(Path(__file__).parents[1])][-1]
    place = f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}"
    advice = "AUDITOR_DEBUG=1 shows the details, which may quote your data"
    say(("error: ", "bold red"), f"a fault in privacy-auditor ({place}); {advice}", error=True)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows the current step in one line, on a terminal only."""
    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("starting")
        yield lambda step: bar.update(task, description=printable(step))


def summarise(report: Report) -> None:
    """Print each target's findings and plan, then the verdict."""
    wording = Wording()
    for stands in standings(report):
        _summarise_target(stands, wording)
    for use in report.waivers:
        if use.status != "applied":
            about = " ".join(filter(None, (use.waiver.attack, use.waiver.subject)))
            say(("warning: ", "yellow"), f"the waiver for {about} is {use.status}")
    for attested in report.attestations:
        if attested.status != "applied":
            say(
                ("warning: ", "yellow"),
                f"the attestation for {attested.attestation.control} is {attested.status}",
            )
    say((f"{report.verdict.upper()}: ", f"bold {COLOURS[report.verdict]}"), wording.say("verdict", report))


def _summarise_target(stands: Standing, wording: Wording) -> None:
    target = stands.target
    say((target.name, "bold"), f" - {wording.say('concerns', stands)}")
    for warning in target.overview.warnings:
        say("  ", ("warning: ", "yellow"), warning)
    say_findings((each for section in worst_first(stands.sections) for each in section.findings), wording)
    if rests_on := wording.say("basis", stands):
        say("  ", (" " * 13 + rests_on, "dim"))
    if target.plan:
        steps = "; ".join(step.label for step in target.plan.steps)
        say(
            "  ",
            (f"{'PLAN':<13}", "cyan"),
            f"{steps}. " if steps else "",
            wording.say("plan_outcome", target.plan),
        )
    say("")


def say_findings(findings: Iterable[Finding], wording: Wording) -> None:
    """Print each finding's status and headline. Those that differ only in their subject share a line."""
    alike: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        unnamed = finding.model_copy(update={"subject": finding.subject and "?"})
        alike.setdefault((finding.status, wording.say("headline", unnamed)), []).append(finding)
    for (status, _), group in alike.items():
        label = status.replace("_", " ").upper()
        say("  ", (f"{label:<13}", COLOURS.get(status, "dim")), wording.say("shared_headline", group))


def list_written(written: Written) -> None:
    """Print the files that were written and removed."""
    for path in written.paths:
        say(f"Wrote {path}")
    for path in written.removed:
        say(f"Removed {path}, which was of another audit")
    if written.message:
        say(("warning: ", "yellow"), written.message, error=True)
