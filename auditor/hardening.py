"""`auditor harden`: make a safer model from a target, and test it by the policy's rules about people."""

import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from auditor.assessment import Assessment, settings_for
from auditor.core.errors import InputError, Problem
from auditor.core.kinds import Settings
from auditor.core.report import Finding, Verdict
from auditor.models.attacks.stored_data import STORED_DATA
from auditor.models.load import with_onnx
from auditor.models.mitigations.costs import Cost, cost_of
from auditor.models.mitigations.graphs.limits import without_metadata
from auditor.models.mitigations.outputs import behind_api_of, with_exposure
from auditor.models.mitigations.regularisation import REGULARISATION, why_not_retrained
from auditor.models.mitigations.release import Release
from auditor.models.model import Model
from auditor.models.remote.target import RemoteLimits
from auditor.policy.policy import PolicySource, load_policy
from auditor.policy.verdict import verdict
from auditor.remediation.search import Chain, Link, Search
from auditor.targets import TargetSource, known_names, read_target

MIN_EPSILON, MAX_EPSILON = 0.05, 100
"""Below this the accountant finds no noise that is enough, and above it the guarantee means nothing."""
OUTCOMES = {"pass": "meets", "inconclusive": "could not be shown to meet", "fail": "breaches"}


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


@dataclass(frozen=True)
class _Choice:
    """The model to write, before any output limit goes into its graph."""

    release: Release
    summary: list[str]
    """It goes into the target file, so for a private model it says nothing of the training rows."""
    model: Model
    findings: Sequence[Finding] = ()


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
            model = _with_limit(loaded, limit)
            choice = (
                _regularised(model, assessment, limit)
                if epsilon is None
                else _private(model, epsilon, settings)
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


def _with_limit(model: Model, limit: OutputLimit | None) -> Model:
    """Return the model as attackers will meet it once the limit is in its graph."""
    if limit is None:
        return model
    if fault := _why_no_limit(limit.decimals, model):
        raise InputError(Problem(fault))
    if model.access == "file":  # whoever holds the file can take the limit out again
        return model
    return with_exposure(
        model, {"output": "label"} if limit.decimals is None else {"decimals": limit.decimals}
    )


def _why_no_limit(decimals: int | None, model: Model) -> str | None:
    api = model.bare.api
    if decimals is None and not api.classes:
        return "--labels-only needs a classifier; round a regressor's values with --decimals"
    if decimals is not None and api.output == "label":
        return "--decimals needs scores, and this model gives labels alone"
    if decimals is not None and api.classes and decimals < 1:
        return "--decimals must be at least 1 for probabilities"
    if model.exposure.boundary_noise:
        return "boundary noise needs the scores that this limit would remove"
    if model.target and model.target.output.column is not None:
        return "a limit cannot be written for one column of an output"
    return None


def _private(model: Model, epsilon: float, settings: Settings) -> _Choice:
    """Return a network trained with DP-SGD. No attack decides on it, as epsilon would not cover that."""
    from auditor.models.mitigations.dp_network import train_network  # it loads torch
    from auditor.models.mitigations.dp_sgd import DELTA

    assert model.target
    settings.progress("DP training")
    network = train_network(model, epsilon, lambda: secrets.randbits(32))
    summary = [
        f"DP-SGD: epsilon {network.epsilon:.3f} at delta {DELTA:g}, by Opacus' RDP accountant.",
        f"That holds for each {'person' if model.target.person else 'row'} in the training file. Scaling, "
        "categories, classes and calibration come from the holdout file, which epsilon does not cover.",
        "The model was not attacked.",
    ]
    private = behind_api_of(model, network.in_place_of(model))
    return _Choice(Release.of_network(network, private), summary, private)


def _regularised(model: Model, assessment: Assessment, limit: OutputLimit | None) -> _Choice:
    """Return the original if it passes, else the first refit that does, else the one that comes nearest."""
    settings, reason = assessment.settings, why_not_retrained(model)
    if model.doubt:
        raise InputError(Problem(model.doubt, key=("model",)))
    if reason and not (limit and model.graph):  # a limit alone needs no retraining
        raise InputError(Problem(reason, key=("training",)))
    findings = _findings_about_people(model, assessment)
    if doubt := next((finding.doubt for finding in findings if finding.doubt and finding.checks), None):
        raise InputError(Problem(doubt, key=("holdout",)))
    if not any(finding.checks and not finding.missing for finding in findings):
        if reason:
            return _Choice(Release.of_model(model), ["The original model. It was not attacked."], model)
        raise InputError(Problem("the policy has no rule about people that this target can be tested by"))
    search = Search(model, findings, assessment.rerun, settings)
    chain = _best_chain(search)
    chosen, after = search.target(chain), search.findings_after(chain)
    if chosen.graph is None:
        raise InputError(
            Problem("the model needs no retraining, and there is no file to write", key=("model",))
        )
    if model.graph is None:  # the search does not rerun an attack that the original gave no input for
        after = [f for f in after if f.attack != STORED_DATA.name] + _stored_data(chosen, assessment)
    recipe = (chain[0].candidate.recipe or "").replace("\n#", ",") if chain else None
    summary = [
        f"Retrained as {recipe}." if recipe else "The original model, without its metadata.",
        f"It {OUTCOMES[verdict(after)]} the rules about people of the policy '{assessment.policy.name}'.",
    ]
    if untested := [f.attack.replace("_", " ") for f in after if f.missing and f.applies and f.checks]:
        summary.append(f"The target lacks the input to test {' or '.join(dict.fromkeys(untested))}.")
    return _Choice(Release.of_model(chosen), summary, chosen, after)


def _findings_about_people(model: Model, assessment: Assessment) -> list[Finding]:
    """Return the findings about people for the original model."""
    findings = []
    for attack in REGULARISATION.attacks:
        assessment.settings.progress(attack.replace("_", " "))
        if attack == STORED_DATA.name:
            findings += _stored_data(model, assessment)
        else:
            findings += assessment.rerun(model, attack, assessment.settings)
    return findings


def _stored_data(model: Model, assessment: Assessment) -> list[Finding]:
    """Search the model's graph as it would be written, which is without its metadata."""
    if model.graph:
        model = with_onnx(model, without_metadata(model.graph.stored).SerializeToString())
    return assessment.rerun(model, STORED_DATA.name, assessment.settings)


def _best_chain(search: Search[Model]) -> Chain[Model]:
    """Try ever safer refits until one passes with two seeds. Unlike a plan, it may cost any quality."""
    tried: list[Chain[Model]] = [()]
    for candidate in search.candidates(REGULARISATION, (), search.open_topics(())):
        tried.append((Link(REGULARISATION, candidate),))
        if not search.open_topics(tried[-1]) and search.confirm(tried[-1]):
            break
    return min(tried, key=lambda chain: sorted(search.states(chain).values(), reverse=True))
