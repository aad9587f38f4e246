from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auditor.core.kinds import Settings
from auditor.core.measurements import Metric
from auditor.core.policy_terms import Rule
from auditor.policy.rules import judge
from auditor.traces.attacks.identification import CURVE_KS, IDENTIFICATION
from auditor.traces.load import load
from tests.traces.builders import loaded, target_in

STATIC = {"role": "static"}


def identify(columns, **target):
    tables = {name: STATIC for name in columns if name != "user"}
    with loaded(columns, {"user": "user", "tables": tables, **target}) as trace:
        return IDENTIFICATION.run(trace, Settings())[0]


def values(measurement):
    return {name: metric.value for name, metric in measurement.metrics.items()}


def status(measurement):
    return judge(measurement, [Rule(attack="identification", metric="min_k", min=5, required=True)]).status


def by_definition(lines):
    buckets = defaultdict(set)
    for user, *cells in lines:
        if user is not None:
            buckets[tuple(cells)].add(user)
    users = set().union(*buckets.values())
    ks = [min(len(bucket) for bucket in buckets.values() if user in bucket) for user in users]
    return ks, {"min_k": min(ks), "unique_users": ks.count(1), "buckets": len(buckets)}


CELL = st.sampled_from([None, 1, 2])


@settings(max_examples=10)
@given(st.lists(st.tuples(st.none() | st.integers(1, 12), CELL, CELL, CELL), max_size=25))
def test_matches_brute_force(more):
    lines = [(0, 1, 1, 1), *more]
    found = identify(dict(zip(["user", "a", "b", "c"], zip(*lines, strict=True), strict=True)))

    ks, counts = by_definition(lines)
    assert values(found) == pytest.approx({**counts, "mean_risk": sum(1 / k for k in ks) / len(ks)})
    curve = [point.y.value for point in found.curves["users_with_k_at_most"]]
    assert curve == [sum(k <= limit for k in ks) for limit in CURVE_KS]
    if counts["buckets"] == 1:
        return
    pair = {"tables": "a + b", **by_definition([line[:3] for line in lines])[1]}
    assert pair in found.tables["pairs"]
    alone = by_definition([(line[0], line[3]) for line in lines])[1]
    assert {"table": "c", **alone, "unique_without": pair["unique_users"]} in found.tables["tables"]


def test_complete_journey(shared):
    target = {
        "trace": "journey_transactions.parquet",
        "user": "household_id",
        "profiles": {"file": "journey_demographics.csv"},
        "tables": dict.fromkeys(["age", "income", "home_ownership", "household_size"], STATIC),
    }
    with load(target_in(shared / "data", target), Settings()) as trace:
        (found,) = IDENTIFICATION.run(trace, Settings())
    assert (found.facts["users"], values(found)["buckets"], values(found)["unique_users"]) == (801, 320, 169)
    assert found.facts["left_out"] == trace.users - 801


PEOPLE = {"user": range(40), "sex": [0, 1] * 20, "id": range(40)}


def test_a_table_of_user_ids_is_named_as_the_cause():
    found = identify(PEOPLE)
    assert status(found) == "fail"
    worst = {"table": "id", "buckets": 40, "min_k": 1, "unique_users": 40, "unique_without": 0}
    assert found.tables["tables"][0] == worst


def test_a_pair_singles_out_where_no_table_does_alone():
    found = identify({"user": range(36), "a": sorted([*range(6)] * 6), "b": [*range(6)] * 6, "c": [0] * 36})
    assert [line["unique_users"] for line in found.tables["tables"]] == [0, 0, 0]
    assert found.tables["pairs"][0] == {"tables": "a + b", "buckets": 36, "min_k": 1, "unique_users": 36}


def test_a_protected_table_singles_nobody_out():
    found = identify(PEOPLE, tables={"sex": STATIC, "id": STATIC | {"protection": "oram"}})
    assert (status(found), values(found)["min_k"], found.basis) == ("pass", 20, "measured")
    assert identify(PEOPLE, tables={"id": STATIC | {"protection": "oram"}}).basis == "by_construction"


RETURNING = [user for user in range(40) for _ in range(3)]


@pytest.mark.parametrize(
    ("table", "cells", "min_k"),
    [
        ({}, [user // 2 for user in RETURNING], 1),
        ({}, [[user // 2, line] for line, user in enumerate(RETURNING)], 1),
        ({}, [user if user < 6 else 0 for user in RETURNING], 1),
        ({}, range(120), 20),
        ({"protection": "oram"}, [[0] * (user // 4 + 1) for user in RETURNING], 2),
        ({"protection": "oram", "pad_to": 10}, [[0] * (user // 4 + 1) for user in RETURNING], 20),
    ],
    ids=["a steady row", "in a fused table", "of a few", "changing rows", "a steady length", "padded"],
)
def test_what_a_dynamic_table_shows_steadily_is_part_of_the_profile(table, cells, min_k):
    columns = {"user": RETURNING, "sex": [user % 2 for user in RETURNING], "other": cells}
    found = identify(columns, tables={"sex": STATIC, "other": {"role": "dynamic", **table}})
    assert values(found)["min_k"] == min_k


def test_padding_hides_the_length_of_a_protected_static_list():
    columns, table = (
        {"user": range(9), "tags": [[1] * n for n in range(1, 10)]},
        STATIC | {"protection": "oram"},
    )
    assert values(identify(columns, tables={"tags": table}))["min_k"] == 1
    assert values(identify(columns, tables={"tags": table | {"pad_to": 9}}))["min_k"] == 9


def test_a_page_holds_several_rows():
    found = identify(PEOPLE, tables={"id": STATIC | {"row_bytes": 512}}, observer={"granularity": "page"})
    assert (values(found)["min_k"], values(found)["buckets"]) == (8, 5)


@pytest.mark.parametrize(("table", "expected"), [("id", "fail"), ("sex", "inconclusive")])
def test_counting_events_can_fail_but_never_pass(table, expected):
    assert status(identify(PEOPLE, user=None, tables={table: STATIC})) == expected


@pytest.mark.parametrize(("table", "expected"), [("id", "inconclusive"), ("sex", "pass")])
def test_a_sample_of_users_can_pass_but_never_fail(table, expected):
    assert status(identify(PEOPLE, sample=True, tables={table: STATIC})) == expected


def test_a_sample_without_users_decides_nothing():
    assert status(identify(PEOPLE, sample=True, user=None, tables={"id": STATIC})) == "inconclusive"


def test_many_events_of_one_user_are_one_user():
    assert identify({"user": [1] * 9 + [2], "a": [0] * 10}).metrics["min_k"] == Metric(value=2)


def test_does_not_apply_without_a_static_table():
    assert status(identify(PEOPLE, tables={"id": {"role": "dynamic"}})) == "not_tested"
