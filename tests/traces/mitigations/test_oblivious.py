import numpy as np

from auditor.traces.mitigations.controls import controls
from auditor.traces.mitigations.oblivious import OBLIVIOUS_ACCESS
from tests.traces.builders import lines, loaded

# 20 users, each with 5 queries that read 2 items.
USER = np.arange(200) // 10
COLUMNS = {
    "user": USER,
    "time": 1_700_000_000 + np.arange(200) // 2,
    "sex": USER % 2,
    "item": range(200),
    "tag": np.arange(200) % 3,
}
TARGET = {
    "user": "user",
    "time": "time",
    "tables": {
        "sex": {"role": "static", "row_bytes": 8},
        "item": {"role": "dynamic", "size": 2**30, "row_bytes": 64},
        "tag": {"role": "dynamic"},
    },
}


def test_each_table_gets_the_cheaper_method_and_its_cost(offers):
    with loaded(COLUMNS, TARGET) as trace:
        (candidate,) = offers(OBLIVIOUS_ACCESS, trace, ("hash_inversion", "item"), ("hash_inversion", "sex"))
        assert set(lines(trace, candidate.apply(trace).dynamic["item"].accesses, "row")) == {(0,)}
    assert candidate.lines["tables"] == {"sex": {"protection": "linear_scan"}, "item": {"protection": "oram"}}
    assert candidate.cost["bytes_per_query"].value == 2 * 8 + 2 * (2 * 4 * 30) * 64
    assert 3 * 2**36 < candidate.cost["extra_memory_bytes"].value < 4 * 2**36
    assert candidate.cost["stash_blocks"].value < 40
    assert "assumed_row_bytes" not in candidate.facts


def test_rereading_the_history_is_paid_for(offers):
    with loaded(COLUMNS, TARGET | {"history": {"table": "item", "length": 50}}) as trace:
        (candidate,) = offers(OBLIVIOUS_ACCESS, trace, ("reidentification", "item"))
    assert candidate.cost["bytes_per_query"].value == (2 + 5) * (2 * 4 * 30) * 64


def test_candidates_run_from_the_fewest_tables_to_all(offers):
    with loaded(COLUMNS, TARGET) as trace:
        found = offers(
            OBLIVIOUS_ACCESS, trace, ("reidentification", "item"), ("sensitive_attribute", "income")
        )
    assert [list(c.lines["tables"]) for c in found] == [["item"], ["sex", "item"], ["sex", "item", "tag"]]


def test_declared_protection_is_a_control_that_can_be_lifted(offers, following):
    with loaded(COLUMNS, TARGET) as trace:
        assert list(controls(trace)) == []
        (candidate,) = offers(OBLIVIOUS_ACCESS, trace, ("hash_inversion", "item"))
    with loaded(COLUMNS, following(TARGET, candidate)) as trace:
        (control,) = controls(trace)
        assert control.name == "protection"
        assert len(lines(trace, control.without.dynamic["item"].vocabulary.select("row").unique())) == 200
        assert offers(OBLIVIOUS_ACCESS, trace, ("hash_inversion", "item")) == []
