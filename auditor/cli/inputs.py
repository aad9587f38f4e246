"""The commands that make or check an audit's inputs."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

import typer

from auditor.audit import overviews
from auditor.cli import options, terminal
from auditor.core.errors import InputError
from auditor.core.files import write_files
from auditor.policy.policy import Policy
from auditor.report.stored import Report
from auditor.targets import target_schema

Categorical = Annotated[str, typer.Option(metavar="COLUMN,...", help="Columns whose numbers are codes.")]
TRAFFIC = (
    "  A run sends at most {max_rows:,} rows in {max_requests:,} requests, "
    "or {max_rows_without_mitigations:,} rows with --no-mitigations. This check sent {rows_sent:,}."
)


def init(
    source: Annotated[
        str,
        typer.Argument(metavar="FILE|URL", help="An ONNX model, an endpoint, or a trace's file or folder."),
    ],
    data: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="Rows like those the model sees, or a trace's profiles."),
    ] = None,
    training: Annotated[Path | None, typer.Option(metavar="CSV", help="Rows it was trained on.")] = None,
    holdout: Annotated[Path | None, typer.Option(metavar="CSV", help="Rows it was not trained on.")] = None,
    label: options.Label = None,
    person: Annotated[str | None, typer.Option(metavar="COLUMN", help="Says whose row each is.")] = None,
    categorical: Categorical = "",
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", help="The probability from which it answers the second class."),
    ] = None,
    access: Annotated[
        Literal["internal", "api", "file"] | None,
        typer.Option(
            help="Who can reach the model: your own systems, outside clients, or holders of its file."
        ),
    ] = None,
    token_env: Annotated[
        str | None, typer.Option(metavar="VARIABLE", help="Holds an endpoint's bearer token.")
    ] = None,
    ca_bundle: Annotated[
        Path | None, typer.Option(metavar="PEM", help="Certificates to trust for an endpoint.")
    ] = None,
    out: options.Out = Path(),
) -> None:
    """Draft target.yaml for a model or a trace. Nothing is overwritten."""
    file, is_url, permission = Path(source), source.lower().startswith(("http://", "https://")), ""
    if (
        is_url
        or file.suffix.lower() == ".onnx"
        or any((training, holdout, label, person, categorical, threshold, access))
    ):
        from auditor.models.draft import DraftOptions
        from auditor.models.draft import draft as draft_model

        given = DraftOptions(
            data=data,
            training=training,
            holdout=holdout,
            label=label,
            person=person,
            categorical=_columns(categorical),
            threshold=threshold,
            access=access,
        )
        if is_url:
            from auditor.models.remote.draft import draft_endpoint

            _write_new(draft_endpoint(source, given, out, token_env=token_env, ca_bundle=ca_bundle))
            permission = f" --allow-endpoint {urlsplit(source).netloc}"
        else:
            _write_new(draft_model(file, given, out))
            _say_warnings(out / "target.yaml")
        if access is None:
            terminal.say(
                "Who can reach this model? The draft guesses `access: api`; say if it is internal or file."
            )
    else:
        from auditor.traces.draft import draft as draft_trace

        _write_new(draft_trace(file, out, profiles=data))
    terminal.say(f"Review the guesses marked in it, then run: auditor run {out / 'target.yaml'}{permission}")


def stats(
    table: Annotated[Path, typer.Argument(metavar="CSV")],
    label: options.Label = None,
    categorical: Categorical = "",
    out: Annotated[Path, typer.Option(metavar="FILE|DIR", help="Where to write.")] = Path("statistics.csv"),
) -> None:
    """Write the statistics of a table, as a model target needs them."""
    from auditor.models.data.disclosure import statistics_csv

    file = out if out.suffix and not out.is_dir() else out / "statistics.csv"
    _write_new({file: statistics_csv(table, label, _columns(categorical)).encode()})


def check(
    targets: options.Targets,
    policy: options.PolicyName = "default",
    allow_endpoint: options.AllowEndpoint = None,
) -> None:
    """Validate targets and the policy without attacking, and list every problem."""
    for name, overview in overviews(targets, policy, allow_endpoints=allow_endpoint or ()).items():
        terminal.say((name, "bold"), ": valid, with warnings" if overview.warnings else ": valid")
        for file in overview.tables.get("files", ()):
            rows = "passed over" if file["rows_read"] is None else f"{file['rows_read']:,} rows"
            terminal.say(f"  {file['file']}: {rows}")
        if "max_rows" in overview.facts:
            terminal.say(TRAFFIC.format_map(overview.facts))
        for warning in overview.warnings:
            terminal.say("  ", ("warning: ", "yellow"), warning)


def schema(of: Annotated[Literal["target", "policy", "report"], typer.Argument()]) -> None:
    """Print the JSON Schema of a target, a policy or report.json."""
    make = {"target": target_schema, "policy": Policy.model_json_schema, "report": Report.model_json_schema}
    terminal.say(json.dumps(make[of](), indent=2))


def _columns(listed: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, listed.split(","))))


def _say_warnings(target: Path) -> None:
    """Print what loading a draft warns of. A draft that does not load yet is left to `auditor check`."""
    with suppress(InputError):
        for overview in overviews([target]).values():
            for warning in overview.warnings:
                terminal.say(("warning: ", "yellow"), warning)


def _write_new(files: dict[Path, bytes]) -> None:
    write_files(files, overwrite=False)
    for path in files:
        terminal.say(f"Wrote {path}")
