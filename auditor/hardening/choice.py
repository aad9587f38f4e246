"""Choose the model that `harden` writes: a private network, or the first refit that passes."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

from auditor.assessment import Assessment
from auditor.core.errors import InputError, Problem
from auditor.core.kinds import Settings
from auditor.core.report import Finding
from auditor.models.attacks.stored_data import STORED_DATA
from auditor.models.load import with_onnx
from auditor.models.mitigations.graphs.limits import without_metadata
from auditor.models.mitigations.outputs import behind_api_of
from auditor.models.mitigations.regularisation import REGULARISATION, why_not_retrained
from auditor.models.mitigations.release import Release
from auditor.models.model import Model
from auditor.policy.verdict import verdict
from auditor.remediation.search import Chain, Link, Search
from auditor.remediation.topics import TopicState

OUTCOMES = {"pass": "meets", "inconclusive": "could not be shown to meet", "fail": "breaches"}


@dataclass(frozen=True)
class Choice:
    """The model to write, before any output limit goes into its graph."""

    release: Release
    summary: list[str]
    """It goes into the target file, so for a private model it says nothing of the training rows."""
    model: Model
    findings: Sequence[Finding] = ()


def private_choice(model: Model, epsilon: float, settings: Settings) -> Choice:
    """Return a network trained with DP-SGD. No attack decides on it, as epsilon would not cover that."""
    from auditor.models.mitigations.dp_network import train_network  # it loads torch
    from auditor.models.mitigations.dp_sgd import DELTA

    settings.progress("DP training")
    network = train_network(model, epsilon, lambda: secrets.randbits(32))
    summary = [
        f"DP-SGD: epsilon {network.epsilon:.3f} at delta {DELTA:g}, by Opacus' RDP accountant.",
        f"That holds for each {'person' if model.target.person else 'row'} in the training file. Scaling, "
        "categories, classes and calibration come from the holdout file, which epsilon does not cover.",
        "The model was not attacked.",
    ]
    private = behind_api_of(model, network.in_place_of(model))
    return Choice(Release.of_network(network, private), summary, private)


def regularised_choice(model: Model, assessment: Assessment, *, limited: bool) -> Choice:
    """Return the original if it passes, else the first refit that does, else the one that comes nearest."""
    settings, reason = assessment.settings, why_not_retrained(model)
    if model.doubt:
        raise InputError(Problem(model.doubt, key=("model",)))
    if reason and not (limited and model.graph):  # a limit alone needs no retraining
        raise InputError(Problem(reason, key=("training",)))
    findings = _findings_about_people(model, assessment)
    if doubt := next((finding.doubt for finding in findings if finding.doubt and finding.checks), None):
        raise InputError(Problem(doubt, key=("holdout",)))
    if not any(finding.checks and not finding.missing for finding in findings):
        if reason:
            return Choice(Release.of_model(model), ["The original model. It was not attacked."], model)
        raise InputError(Problem("the policy has no rule about people that this target can be tested by"))
    search = Search(model, findings, assessment.rerun, settings)
    search = replace(search, try_incomplete=not search.open_topics(()))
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
    return Choice(Release.of_model(chosen), summary, chosen, after)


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
    """Try ever safer refits until one passes, with other seeds too.

    One that loses more quality than the policy allows is tried only if all others breach a rule.
    """

    def breaches(chain: Chain[Model]) -> bool:
        return any(state >= TopicState.BREACHED for state in search.states(chain).values())

    tried: list[Chain[Model]] = [()]
    for candidate in search.candidates(REGULARISATION, (), search.open_topics(())):
        chain = (Link(REGULARISATION, candidate),)
        if not search.is_deployable(chain) and not all(map(breaches, tried)):
            continue
        tried.append(chain)
        if not search.open_topics(chain) and search.confirm(chain):
            break
    return min(tried, key=lambda chain: sorted(search.states(chain).values(), reverse=True))
