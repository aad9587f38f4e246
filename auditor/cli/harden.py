"""The command that writes a safer model."""

from pathlib import Path
from shlex import quote
from typing import Annotated

import typer

from auditor.cli import options, terminal
from auditor.core.errors import InputError, Problem
from auditor.core.files import require_new, write_files
from auditor.report.wording import Wording

EXIT_CODES = {"fail": 1, "inconclusive": 3}
"""As for an audit."""


def harden(
    target: Annotated[Path, typer.Argument(metavar="TARGET", help="A model target with training rows.")],
    epsilon: Annotated[
        float | None, typer.Option(help="Train a differentially private network. Smaller protects more.")
    ] = None,
    policy: options.PolicyName = "default",
    labels_only: Annotated[
        bool, typer.Option("--labels-only", help="Make the graph give the label alone.")
    ] = False,
    decimals: Annotated[
        int | None,
        typer.Option(min=-15, max=15, help="Make the graph round its scores to this many decimals."),
    ] = None,
    out: options.Out = Path("hardened"),
    allow_endpoint: options.AllowEndpoint = None,
) -> None:
    """Retrain a model until it meets the policy's rules about people, and write it with its target.yaml."""
    from auditor import hardening  # it loads onnx

    if labels_only and decimals is not None:
        raise InputError(Problem("give --labels-only or --decimals, not both"))
    require_new([out / "model.onnx", out / "target.yaml"])  # before minutes of training
    limit = hardening.OutputLimit(decimals) if labels_only or decimals is not None else None
    with terminal.progress() as step:
        result = hardening.harden(
            target,
            policy,
            epsilon=epsilon,
            limit=limit,
            out=out,
            allow_endpoints=allow_endpoint or (),
            progress=step,
        )
    write_files(result.files, overwrite=False)
    wording = Wording(None)
    for line in result.summary:
        terminal.say(line)
    if result.cost:
        terminal.say("On the holdout rows: ", wording.say("price", result.cost.metrics, result.cost.facts))
    terminal.say_findings(result.findings, wording)
    for path in result.files:
        terminal.say(f"Wrote {path}")
    if result.files:
        terminal.say(f"Copying was not tested. For a verdict on every rule: auditor run {quote(str(out))}")
    else:
        terminal.say("No model that was tried meets the rules, so nothing was written. Try --epsilon.")
    raise typer.Exit(EXIT_CODES.get(result.verdict or "", 0))
