"""What a whole audit sends to a deployed model, and what follows when the cap is spent."""

from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

import auditor
from auditor.audit import overviews
from auditor.models.sources import pacing
from tests.models.builders import figures, people
from tests.models.sources.endpoint.servers import probabilities

ROWS = {"training": people(1500), "holdout": people(1500, 1), "label": "y", "sensitive": ["age"]}
LAX = {"attacker": {"queries": 20}, "rules": [{"attack": "extraction", "metric": "kappa", "max": 1}]}


def test_a_run_stays_within_what_check_says_and_repeats_only_its_canaries(server):
    limits = {"send_real_rows": True, "max_rows": 9000, "batch_size": 200}
    target, hosts = server.target(endpoint=limits, exposure={"output": "label"}, **ROWS), [server.host]
    (promised,) = overviews(target, allow_endpoints=hosts).values()
    assert all(server.rows.merge(ROWS[name]).empty for name in ("training", "holdout"))
    server.batches.clear()
    server.requests.clear()

    policy = {"extends": "default", "attacker": {"queries": 20}}
    (report,) = auditor.audit(target, policy, mitigations=False, allow_endpoints=hosts).targets
    assert report.overview.facts["rows_sent"] == len(server.rows) <= promised.facts["max_rows"] == 9000
    assert len(server.requests) <= promised.facts["max_requests"]
    assert max(map(len, server.batches)) == 200
    assert len(server.rows[server.rows.duplicated()].drop_duplicates()) == 32
    assert report.overview.facts["model_version"] == "v7"
    extraction = report.findings[0]
    assert (extraction.status, extraction.facts["output"]) == ("fail", "probabilities")
    assert all(finding.metrics for finding in report.findings[:3])


@pytest.mark.parametrize("max_rows", [60, 400])
def test_a_spent_cap_is_inconclusive_and_a_function_gets_the_same_cap(max_rows, tmp_path):
    sent = []

    def predict(frame):
        sent.append(len(frame))
        return probabilities(frame)

    target = {"kind": "model", "model": {"function": predict, "max_rows": max_rows}, "statistics": figures()}
    report = auditor.audit(target, LAX | {"attacker": {"queries": 1000}})
    assert (report.exit_code, report.targets[0].findings[0].status) == (3, "inconclusive")
    assert "max_rows" in report.targets[0].findings[0].incomplete
    assert "max_rows" in report.write(tmp_path, ["html", "md", "sarif", "junit"]).paths[0].read_text()
    assert sum(sent) <= max_rows


def test_a_model_that_answers_at_random_cannot_pass(server):
    def verdict():
        return auditor.audit(server.target(), LAX, mitigations=False, allow_endpoints=[server.host]).verdict

    assert verdict() == "pass"
    rng = np.random.default_rng(0)
    server.model = lambda rows: probabilities(rows.assign(age=rows.age + rng.normal(size=len(rows))))
    assert verdict() == "inconclusive"


def test_no_second_holds_more_rows_than_the_rate(monkeypatch):
    clock = [0.0]
    fake = SimpleNamespace(
        monotonic=lambda: clock[-1], sleep=lambda seconds: clock.append(clock[-1] + seconds)
    )
    monkeypatch.setattr(pacing, "time", fake)
    pacer, sent = pacing.Pacer(500), []
    for rows in np.random.default_rng(0).integers(1, 257, 200):
        pacer.wait(rows)
        pacer.record(rows)
        sent.append((clock[-1], rows))
    assert all(sum(n for at, n in sent if start <= at < start + 0.999) <= 500 for start, _ in sent)
    assert all(later - at >= rows / 500 - 1e-9 for (at, rows), (later, _) in pairwise(sent))
    assert sum(rows for _, rows in sent) / clock[-1] > 350


def test_rows_that_a_gateway_may_have_passed_on_count_towards_the_cap(server):
    arrived = []

    def time_out_mostly(handler):
        arrived.append(len(handler.rows))
        return len(arrived) % 4 and handler.reply({}, 504)

    server.fault = time_out_mostly
    assert server.loaded().remote.facts["rows_sent"] == sum(arrived) == 4 * len(server.rows)
    arrived.clear()
    with pytest.raises(auditor.InputError, match="max_rows"):
        server.loaded(endpoint={"max_rows": 50})
    assert sum(arrived) <= 50
