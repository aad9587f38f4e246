import pytest
from ruamel.yaml import YAML

from auditor.core.documents import to_yaml
from auditor.core.kinds import Settings
from auditor.core.measurements import Measurement
from auditor.core.policy_terms import Constraints, Rule
from auditor.policy.rules import judge


@pytest.fixture(scope="session")
def offers():
    """A mitigation's candidates for open findings, each given as (attack, subject)."""

    def candidates(mitigation, trace, *findings, k=5, **constraints):
        rules = [Rule(attack="identification", metric="min_k", min=k)]
        judged = [judge(Measurement(attack=attack, subject=subject), rules) for attack, subject in findings]
        return list(mitigation.candidates(trace, judged, Settings(constraints=Constraints(**constraints))))

    return candidates


@pytest.fixture(scope="session")
def following():
    """The target once a user has merged a candidate's printed lines into it."""

    def merged(target, lines):
        both = {k for k, v in lines.items() if isinstance(v, dict) and isinstance(target.get(k), dict)}
        return {**target, **lines, **{key: merged(target[key], lines[key]) for key in both}}

    return lambda target, candidate: merged(target, YAML(typ="safe").load(to_yaml(candidate.lines)))
