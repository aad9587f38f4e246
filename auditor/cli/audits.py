"""The commands that write a report."""

from importlib import resources
from pathlib import Path
from typing import Annotated, Literal

import typer

from auditor.audit import audit
from auditor.cli import options, terminal
from auditor.core.report import Cover
from auditor.report.stored import read_report
from auditor.report.wording import Wording

DEFAULT_OUT = Path("audit-report")
DEFAULT_FORMATS = "html,pdf,json"
DEMO = ("cancer", "lending", "shop")


def run(
    targets: options.Targets,
    policy: options.PolicyName = "default",
    out: options.Out = DEFAULT_OUT,
    formats: options.Formats = DEFAULT_FORMATS,
    seed: Annotated[int, typer.Option(help="The same inputs and seed give the same findings.")] = 0,
    only: Annotated[str | None, typer.Option(metavar="ATTACK,...", help="Run just these attacks.")] = None,
    compare: Annotated[
        str, typer.Option(metavar="NAME,...", help="Also run prada, pairings or initial_samples, to compare.")
    ] = "",
    no_mitigations: Annotated[
        bool, typer.Option("--no-mitigations", help="Do not measure mitigations.")
    ] = False,
    baseline: Annotated[
        Path | None, typer.Option(metavar="REPORT.json", help="Breaches that this report had do not block.")
    ] = None,
    allow_endpoint: options.AllowEndpoint = None,
    engine: Annotated[Literal["duckdb", "spark"], typer.Option(help="What reads traces.")] = "duckdb",
    memory_limit: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="For the engine, such as 4GB. Past it, it uses the disk."),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", help="The most targets at once. Default: by cores and memory.")
    ] = None,
    client: options.Client = None,
    author: options.Author = None,
    logo: options.Logo = None,
    accent: options.Accent = None,
    templates: options.Templates = None,
) -> None:
    """Attack the targets, hold the results against a policy, and write the report."""
    chosen = options.formats(formats)
    options.require_writable(out)
    Wording(templates)  # a wrong folder is found before the audit
    with terminal.progress() as step:
        report = audit(
            targets,
            policy,
            seed=seed,
            only=None if only is None else options.names(only),
            compare_with=options.names(compare),
            mitigations=not no_mitigations,
            baseline=baseline,
            allow_endpoints=allow_endpoint or (),
            engine=engine,
            memory_limit=options.byte_size(memory_limit) if memory_limit else None,
            jobs=jobs,
            cover=options.cover(Cover(), client, author, logo, accent),
            progress=step,
        )
        step("writing the report")
        written = report.write(out, chosen, templates=templates)
    terminal.summarise(report)
    terminal.list_written(written)
    raise typer.Exit(report.exit_code)


def demo(out: options.Out = DEFAULT_OUT) -> None:
    """Audit the packaged samples, which leak on purpose. Exits with 0 once the report is written."""
    samples = Path(str(resources.files("auditor.sample_targets")))
    try:
        run([samples / name for name in DEMO], out=out)
    except typer.Exit:
        terminal.say("The samples leak on purpose; `auditor run` would have exited with 1.")


def render(
    report: Annotated[Path, typer.Argument(metavar="REPORT.json")],
    formats: options.Formats = "html,pdf",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: the folder of REPORT.json.")
    ] = None,
    client: options.Client = None,
    author: options.Author = None,
    logo: options.Logo = None,
    accent: options.Accent = None,
    templates: options.Templates = None,
) -> None:
    """Write a stored report again, in any format. It needs none of the audit's inputs."""
    stored = read_report(report)
    branded = stored.model_copy(update={"cover": options.cover(stored.cover, client, author, logo, accent)})
    terminal.list_written(branded.write(out or report.parent, options.formats(formats), templates=templates))
