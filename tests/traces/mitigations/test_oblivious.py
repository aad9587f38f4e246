import numpy as np
import pytest

from auditor.traces.mitigations import costs
from auditor.traces.mitigations.costs import StoredTable, fastest_method
from auditor.traces.mitigations.generalisation import GENERALISATION
from auditor.traces.mitigations.latency import Work
from auditor.traces.mitigations.oblivious import OBLIVIOUS_ACCESS
from auditor.traces.mitigations.padding import PADDING
from auditor.traces.mitigations.reads import reads_per_query
from tests.traces.builders import lines, loaded

# 20 users, each with 5 queries that read 2 items.
USER = np.arange(200) // 10
COLUMNS = {
    "user": USER,
    "time": 1_700_000_000 + np.arange(200) // 2,
    "sex": USER % 2,
    "item": range(200),
    "tag": [row % 3 if row % 7 else None for row in range(200)],
}
TABLES = {
    "sex": {"role": "static", "row_bytes": 8},
    "item": {"role": "dynamic", "size": 2**30, "row_bytes": 256},
    "tag": {"role": "dynamic"},
}
TARGET = {"user": "user", "time": "time", "tables": TABLES, "history": "none"}


def test_each_table_gets_the_fastest_method_and_its_cost(offers):
    with loaded(COLUMNS, TARGET) as trace:
        (candidate,) = offers(OBLIVIOUS_ACCESS, trace, ("hash_inversion", "item"), ("hash_inversion", "sex"))
        assert set(lines(trace, candidate.apply(trace).dynamic["item"].accesses, "row")) == {(0,)}
    assert candidate.lines["tables"] == {"sex": {"protection": "linear_scan"}, "item": {"protection": "dhe"}}
    assert candidate.recipe == "model = auditor.protect(model, tables=['sex', 'item'], dhe=['item'])"
    decoder = 4 * (1024 * 512 + 512 * 256 + 256 * 64)
    assert candidate.cost["bytes_per_query"].value == 2 * 8 + decoder
    assert candidate.cost["extra_memory_bytes"].value == decoder - 256 * 2**30
    facts, cost = candidate.facts, candidate.cost
    assert 0 < facts["dhe_ms.item"] <= facts["oram_ms.item"] < facts["linear_scan_ms.item"]
    assert 0 < cost["latency_ms"].value <= cost["latency_without_retraining_ms"].value
    assert "assumed_row_bytes" not in facts


def test_a_huge_table_gets_oram_where_the_model_may_lose_nothing(offers):
    findings = ("hash_inversion", "item"), ("hash_inversion", "sex")
    with loaded(COLUMNS, TARGET) as trace:
        (candidate,) = offers(OBLIVIOUS_ACCESS, trace, *findings, max_quality_loss=0)
        (merged,) = offers(GENERALISATION, trace, ("identification", None), k=15, max_quality_loss=0)
    assert candidate.lines["tables"] == {"sex": {"protection": "linear_scan"}, "item": {"protection": "oram"}}
    assert (candidate.reference, merged.reference) == (False, True)


@pytest.mark.parametrize(
    ("seconds", "chosen"),
    [((1, 2.9, 9), "dhe"), ((2.9, 1, 9), "dhe"), ((1, 3.1, 9), "linear_scan"), ((9, 9, 1), "oram")],
)
def test_timings_decide_unless_they_are_close(monkeypatch, seconds, chosen):
    work = dict(zip(costs.METHODS, map(Work, (2, 1, 3), seconds), strict=True))
    monkeypatch.setattr(costs, "work_of", lambda method, *_: work[method])
    assert fastest_method(StoredTable({"item": 1}, 1000, 64)) == chosen


def test_a_shared_table_is_protected_whole_and_stored_once(offers):
    tables = TABLES | {"tag": TABLES["item"] | {"shares": "item"}}
    with loaded(COLUMNS, TARGET | {"tables": tables}) as trace:
        (shared,) = offers(OBLIVIOUS_ACCESS, trace, ("hash_inversion", "item"))
    with loaded(COLUMNS, TARGET) as trace:
        (alone,) = offers(OBLIVIOUS_ACCESS, trace, ("hash_inversion", "item"))
    assert list(shared.lines["tables"]) == ["item", "tag"]
    assert shared.cost["extra_memory_bytes"] == alone.cost["extra_memory_bytes"]


def test_rereading_the_history_is_paid_for():
    with loaded(COLUMNS, TARGET | {"history": {"table": "item", "length": 50}}) as trace:
        reads = reads_per_query(trace)["item"]
    assert (reads.high, reads.mean) == (2 + 50, 2 + 5)


def test_candidates_run_from_the_fewest_tables_to_all_with_padding(offers):
    with loaded(COLUMNS, TARGET) as trace:
        found = offers(
            OBLIVIOUS_ACCESS, trace, ("reidentification", "item"), ("sensitive_attribute", "income")
        )
    everything = ["sex", "item", "tag"]
    assert [list(c.lines["tables"]) for c in found] == [["item"], ["sex", "item"], everything, everything]
    assert found[-1].lines["tables"]["tag"] == {"protection": "linear_scan", "pad_to": 2}


def test_only_protected_tables_are_padded_and_only_once(offers, following):
    finding = ("reidentification", None)
    with loaded(COLUMNS, TARGET) as trace:
        assert offers(PADDING, trace, finding) == []
    target = TARGET | {"tables": {name: table | {"protection": "oram"} for name, table in TABLES.items()}}
    with loaded(COLUMNS, target) as trace:
        assert offers(OBLIVIOUS_ACCESS, trace, finding) == []
        (candidate,) = offers(PADDING, trace, finding)
    assert (candidate.label, candidate.lines) == ("Pad tag to 2 reads", {"tables": {"tag": {"pad_to": 2}}})
    assert candidate.cost["reads_factor"].value == pytest.approx(200 / 171)
    with loaded(COLUMNS, following(target, candidate)) as trace:
        assert offers(PADDING, trace, finding) == []


@pytest.mark.parametrize(("protection", "argument"), [("linear_scan", "pad_to={'tag': 2}"), ("oram", "")])
def test_padding_alone_prints_the_argument_for_tables_that_protect_serves(offers, protection, argument):
    tables = {name: table | {"protection": protection} for name, table in TABLES.items()}
    with loaded(COLUMNS, TARGET | {"tables": tables}) as trace:
        (candidate,) = offers(PADDING, trace, ("reidentification", None))
    assert (candidate.recipe or "").split("\n")[-1] == argument
