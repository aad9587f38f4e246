"""`auditor harden`: make a safer model from a target, and test it by the policy's rules about people."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from auditor.assessment import Assessment, settings_for
from auditor.core.errors import InputError, Problem
from auditor.core.report import Finding, Verdict
from auditor.hardening.choice import private_choice, regularised_choice
from auditor.models.mitigations.costs import Cost, cost_of
from auditor.models.mitigations.outputs import with_exposure
from auditor.models.model import Model
from auditor.models.remote.target import RemoteLimits
from auditor.policy.policy import PolicySource, load_policy
from auditor.policy.verdict import verdict
from auditor.targets import TargetSource, known_names, read_target

MIN_EPSILON, MAX_EPSILON = 0.05, 100
"""Below this the accountant finds no noise that is enough, and above it the guarantee means nothing."""


@dataclass(frozen=True)
class OutputLimit:
    """A limit to write into the graph."""

    decimals: int | None = None
    """None for the label alone."""


@dataclass(frozen=True, kw_only=True)
class Hardened:
    """What came of hardening one model."""

    files: dict[Path, bytes]
    """Empty if every model that was tried breaches a rule."""
    summary: Sequence[str]
    cost: Cost | None = None
    findings: Sequence[Finding] = ()
    """Of the attacks on people, against the new model."""
    verdict: Verdict | None = None
    """None if the model was not attacked."""


def harden(
    source: TargetSource,
    policy: PolicySource = "default",
    *,
    epsilon: float | None = None,
    limit: OutputLimit | None = None,
    out: Path,
    allow_endpoints: Collection[str] = (),
    progress: Callable[[str], None] = lambda _step: None,
) -> Hardened:
    """Return the files of a private network if `epsilon` is given, else of the best model that passes."""
    if epsilon is not None and not MIN_EPSILON <= epsilon <= MAX_EPSILON:
        raise InputError(Problem(f"--epsilon must be between {MIN_EPSILON} and {MAX_EPSILON}"))
    target = read_target(source)
    rules, _ = load_policy(policy, known_names([target]))
    settings = settings_for(rules, policy, progress=progress, allow_endpoints=frozenset(allow_endpoints))
    # Judged under its new name, as its next audit will be: a waiver for the original does not cover it.
    name = f"{target.name}, hardened"
    assessment = Assessment(replace(target, name=name), rules, settings, datetime.now(UTC).date())
    with target.document.locating():
        if target.spec.kind != "model":
            raise InputError(Problem("only a model can be hardened", key=("kind",)))
        if isinstance(target.spec.model, RemoteLimits) and not target.spec.model.send_real_rows:
            cause = (
                "hardening compares the new model with this one on real rows; set this to true to allow that"
            )
            raise InputError(Problem(cause, key=("model", "send_real_rows")))
        load = target.kind.load
        if epsilon is not None:
            from auditor.models.mitigations import dp_network  # it loads torch

            load = dp_network.load_without_training_rows
        with load(target.spec, settings) as loaded:
            model = _with_limit(loaded, limit, private=epsilon is not None)
            choice = (
                regularised_choice(model, assessment, limited=limit is not None)
                if epsilon is None
                else private_choice(model, epsilon, settings)
            )
            changed = choice.model.bare is not loaded.bare
            cost = cost_of(loaded, loaded.bare, choice.model.bare) if changed else None
    release, summary = choice.release, choice.summary
    if limit:
        release = release.limited(limit.decimals)
        form = "the label alone" if limit.decimals is None else "rounded scores"
        summary = [*summary, f"The graph itself gives {form}."]
    result = verdict(choice.findings) if choice.findings else None
    files = {} if result == "fail" else release.files(name=name, out=out, comments=summary)
    if cost and cost.quality_loss > (allowed := rules.constraints.max_quality_loss):
        summary = [
            *summary,
            f"It loses {cost.quality_loss:.3f} of quality, more than the policy's {allowed:g}.",
        ]
    return Hardened(files=files, summary=summary, cost=cost, findings=choice.findings, verdict=result)


def _with_limit(model: Model, limit: OutputLimit | None, *, private: bool) -> Model:
    """Return the model as attackers will meet it once the limit is in its graph."""
    if limit is None:
        return model
    if fault := _why_no_limit(limit.decimals, model, private=private):
        raise InputError(Problem(fault))
    return with_exposure(
        model, {"output": "label"} if limit.decimals is None else {"decimals": limit.decimals}
    )


def _why_no_limit(decimals: int | None, model: Model, *, private: bool) -> str | None:
    api = model.bare.api
    if model.access == "file":
        return "leave out --labels-only and --decimals under `access: file`: whoever holds it can undo them"
    if decimals is None and not api.classes:
        return "--labels-only needs a classifier; round a regressor's values with --decimals"
    if decimals is not None and api.output == "label":
        return "--decimals needs scores, and this model gives labels alone"
    if decimals is not None and api.classes and decimals < 1:
        return "--decimals must be at least 1 for probabilities"
    if model.exposure.boundary_noise:
        return "boundary noise needs the scores that this limit would remove"
    if model.target.output.column is not None and not private:  # a network has no other
        return "a limit cannot be written for one column of an output"
    return None
