"""One seeded trace of each kind in the benchmarks: every signal is found, and none where there is none.

Thinning has tests of its own.
"""

import pytest

from benchmarks.inference_alarms import EVASIONS, SCENARIOS, finding

UNDECIDED = {"shuffled, 5% minority", "faint tastes", "two shifts", "one value under rotating secrets"}
UNDECIDED |= {"other reads, recorded as rows", "other reads, behind a secret hash"}
"""Too few users to decide, or a leak that the audit bounds but cannot score."""


@pytest.mark.parametrize("name", [n for n, (_, each) in (SCENARIOS | EVASIONS).items() if not each.thinned])
def test_a_leak_fails_its_rule_and_a_sound_trace_passes(name):
    attack, scenario = (SCENARIOS | EVASIONS)[name]
    found = finding(attack, scenario, seed=0)
    if scenario.leaks:
        status = next(check.status for check in found.checks if check.rule.metric == scenario.metric)
        assert status == "fail" or (name in UNDECIDED and status == "inconclusive")
    else:
        assert found.status == "pass" or (name in UNDECIDED and found.status == "inconclusive")
