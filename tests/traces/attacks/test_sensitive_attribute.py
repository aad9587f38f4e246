from collections import Counter, defaultdict

import narwhals as nw
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auditor.traces.attacks.sampling import cohort, sampler
from auditor.traces.attacks.sensitive_attribute import SENSITIVE_ATTRIBUTE, ambiguity
from benchmarks.inference_traces import busier_group, each, long_tail, shown, telling_item, timed
from tests.traces.attacks.inference import advantage, findings, reordered
from tests.traces.builders import loaded

DYNAMIC, STATIC = {"role": "dynamic"}, {"role": "static"}


def trace(reads, shares=(0.5, 0.5), users=800):
    rng = np.random.default_rng(0)
    groups = rng.choice(len(shares), users, p=shares)
    user, item = reads(groups, rng)
    return {"user": user, "item": item, "group": groups[user]}


def inferred(columns, tables=None, target=None, **settings):
    target = {"sensitive": "group", "tables": tables or {"item": DYNAMIC}, **(target or {})}
    return findings(SENSITIVE_ATTRIBUTE, columns, target, **settings)["group"]


def test_a_history_tells_what_no_single_access_does():
    found = inferred(trace(telling_item), brief=False)
    assert (found.status, found.facts["source"]) == ("fail", "history")
    assert advantage(found) == pytest.approx(0.4, abs=0.07)
    assert advantage(found, "per_item") < 0.1
    curve = found.curves["balanced_accuracy"]
    assert [point.x for point in curve] == [1, 2, 5, 10, 20]
    assert curve[0].y.high < curve[-1].y.low


def test_nothing_to_find_passes_though_most_rows_have_no_ambiguity():
    columns = trace(long_tail)
    columns["item"] = np.random.default_rng(0).integers(30_000, size=len(columns["user"]))
    found = inferred(columns, brief=False)
    assert found.status == "pass"
    real, shuffled = (figures["zero_ambiguity_share"].value for figures in (found.metrics, found.baseline))
    assert real > 0.8
    assert shuffled == pytest.approx(real, abs=0.02)


def test_a_row_that_nine_people_read_keeps_a_small_trace_from_passing():
    columns = trace(long_tail, (0.7, 0.3), users=330)
    assert inferred(columns).metrics["tpr_at_1pct_fpr"].high < 0.05
    columns["item"][np.flatnonzero(columns["group"])[::20][:9]] = 200
    found = inferred(columns)
    assert found.status != "pass"
    assert found.metrics["tpr_at_1pct_fpr"].high > 0.09


def test_a_minority_of_five_percent_is_named_by_rate():
    columns = trace(long_tail, (0.95, 0.05), users=1500)
    columns["item"] = np.where(columns["group"] == 1, columns["item"] % 10 + 190, columns["item"] % 200)
    columns["item"] = np.where(columns["group"] == 0, 199 - columns["item"] // 2 % 200, columns["item"] - 30)
    found = inferred(columns)
    assert found.status == "fail"
    assert found.strategies["per_item"].facts["by_rate"]
    assert advantage(found, "per_item") > 0.5
    assert found.facts["worst_group"] == "1"


@pytest.mark.parametrize("role", [STATIC, DYNAMIC])
def test_a_table_of_user_ids_is_not_learnt_by_heart(role):
    columns = trace(long_tail)
    assert inferred({**columns, "id": columns["user"]}, {"id": role}).status == "pass"


@pytest.mark.parametrize(
    ("values", "share", "status"),
    [("raw", 0.5, "inconclusive"), ("raw", 0, "pass"), ("rows", 0, "inconclusive")],
)
def test_a_rotating_secret_does_not_hide_a_telling_row(values, share, status):
    rng, groups = np.random.default_rng(0), np.arange(800) % 2
    columns = timed(each(groups), rng) | {"item": rng.integers(100, size=16_000), "group": groups.repeat(20)}
    columns["item"][::20] = np.where(shown(groups, rng, share), 0, columns["item"][::20])
    table = DYNAMIC | {"hash": {"scheme": "shift", "size": 100, "key": 7, "rotate_days": 0.5}}
    found = inferred(columns, {"item": table}, {"values": values, "time": "time"})
    assert (found.status, advantage(found) < 0.1) == (status, True)


def test_oram_hides_rows_and_leaves_read_counts():
    oram = {"item": DYNAMIC | {"protection": "oram"}}
    assert inferred(trace(telling_item), oram).status == "pass"
    found = inferred(trace(busier_group), oram, brief=False)
    assert (found.status, list(found.strategies)) == ("fail", ["read_counts", "combined"])
    assert "mean_ambiguity" not in found.metrics


@pytest.mark.parametrize(("stride", "status"), [(1, "pass"), (256, "fail")])
def test_pages_of_256_rows_hide_only_neighbours(stride, status):
    columns = trace(telling_item)
    columns["item"] = np.where(
        columns["item"] >= 200, 512 + (columns["item"] - 200) * stride, columns["item"]
    )
    pages = {"observer": {"granularity": "page"}}
    assert inferred(columns, {"item": DYNAMIC | {"row_bytes": 16}}, pages).status == status


def test_a_profile_shows_its_own_table_and_what_only_two_tables_tell():
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(2, size=(3, 600))
    columns = {"user": np.arange(600), "a": a, "b": b, "c": c * rng.integers(40, size=600), "group": a ^ b}
    assert advantage(inferred(columns, {"group": STATIC, "c": STATIC}), "profile") == 1
    assert advantage(inferred(columns, dict.fromkeys("abc", STATIC)), "profile") > 0.95
    assert inferred(columns, dict.fromkeys("ac", STATIC)).status == "pass"
    hidden = inferred(columns, {"group": STATIC | {"protection": "linear_scan"}})
    assert (hidden.status, advantage(hidden)) == ("pass", 0)


def test_a_number_is_tried_in_bands_and_as_codes():
    age = np.random.default_rng(0).integers(20, 40, 1500)
    columns = {"user": np.arange(1500), "group": age, "older": age // 4, "odd": age % 10}
    banded, coded = (inferred(columns, {table: STATIC}, brief=False) for table in ("older", "odd"))
    assert (banded.status, banded.facts["banded"], banded.facts["groups"]) == ("fail", True, 5)
    assert (coded.status, coded.facts["banded"]) == ("fail", False)


def test_small_groups_are_pooled_and_never_named():
    group = np.repeat(["common", "usual", "secret", *"abcdefgh"], [200, 200, 12, *[3] * 8])
    found = inferred({"user": np.arange(len(group)), "group": group}, {"group": STATIC}, brief=False)
    assert found.facts["groups"] == 4
    assert {line["group"] for line in found.tables["groups"]} == {"common", "usual", None}
    assert "secret" not in found.model_dump_json()


@pytest.mark.parametrize("others", [0, 1, 29])
def test_too_few_users_never_pass(others):
    columns = trace(long_tail, users=500)
    found = inferred(columns | {"group": (columns["user"] < others).astype(int)}, brief=False)
    assert found.status == "inconclusive"
    assert "Fewer than 30" in found.doubt


def test_missing_input_is_named():
    columns, tables = {"item": [1], "group": [1]}, {"tables": {"item": DYNAMIC}}
    assert "`sensitive`" in findings(SENSITIVE_ATTRIBUTE, columns, tables)[None].missing
    assert "`user`" in inferred(columns).missing


def test_the_order_of_lines_the_type_of_ids_and_brevity_change_nothing():
    columns = trace(telling_item, users=200)
    full = inferred(columns, brief=False)
    assert inferred(reordered(columns), brief=False) == full
    assert inferred(columns).strategies == full.strategies


def test_a_sample_keeps_a_minority_and_bounds_a_heavy_user(monkeypatch):
    monkeypatch.setattr(sampler, "MAX_ACCESSES", 20_000)
    for name in ("MAX_USERS", "MIN_USERS", "MIN_TOP_UP"):
        monkeypatch.setattr(cohort, name, 600)
    columns = trace(telling_item, (0.96, 0.04), users=5000)
    heavy = np.flatnonzero(columns["group"] == 1)[0]
    columns = {name: np.append(cells, np.full(100_000, cells[heavy])) for name, cells in columns.items()}
    columns["time"] = np.arange(200_000) + 1_700_000_000
    found = inferred(columns)
    assert (found.status, found.facts["sampled_share"]) == ("fail", 0.12)
    assert found.facts["worst_group_users"] > 170
    target = {"user": "user", "time": "time", "sensitive": "group", "tables": {"item": DYNAMIC}}
    with loaded(columns, target) as loaded_trace:
        sample = sampler.sampler_of(loaded_trace, 0).events()
    assert 32_000 < len(sample.unit) < 48_000
    assert sample.thinned.sum() == 1


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 4)), min_size=1, max_size=40),
    st.lists(st.sampled_from(["a", "b", "c", None]), min_size=7, max_size=7),
)
def test_ambiguity_equals_brute_force(accesses, groups):
    by_row = defaultdict(Counter)
    accesses, groups = [*accesses, (7, 0)], [*groups, "a"]
    for user, row in accesses:
        if groups[user]:
            by_row[row][groups[user]] += 1
    expected = [1 - max(counts.values()) / counts.total() for counts in by_row.values()]
    user, item = zip(*accesses, strict=True)
    columns = {"user": user, "item": item, "group": [groups[u] for u in user]}
    with loaded(columns, {"user": "user", "sensitive": "group", "tables": {"item": DYNAMIC}}) as view:
        lines = view.dynamic["item"].accesses.with_columns(table=nw.lit(0))
        (found,) = ambiguity.ambiguities(view.engine, lines, view.groups["group"], [False])
    assert found.metrics()["mean_ambiguity"].value == pytest.approx(np.mean(expected))
    assert found.metrics()["zero_ambiguity_share"].value == pytest.approx(np.mean(np.equal(expected, 0)))
    for point in found.curve():
        assert point.y.value == pytest.approx(np.mean(np.less_equal(expected, point.x + 1e-9)))


def test_sampled_rows_estimate_the_ambiguity(monkeypatch):
    columns = trace(long_tail, users=300)
    columns["item"] = np.random.default_rng(0).integers(2000, size=len(columns["user"]))
    exact = inferred(columns, brief=False).metrics["mean_ambiguity"]
    for name, bound in {"EXACT_UP_TO": 1000, "SAMPLED_ACCESSES": 2000, "MIN_ROWS": 10}.items():
        monkeypatch.setattr(ambiguity, name, bound)
    found = inferred(columns, brief=False)
    assert (exact.estimate, found.metrics["mean_ambiguity"].estimate) == (False, True)
    assert found.metrics["mean_ambiguity"].value == pytest.approx(exact.value, abs=0.025)
    assert 500 < found.tables["ambiguity"][0]["rows"] < 800


def test_complete_journey_has_the_worked_ambiguity(shared):
    target = {
        "trace": str(shared / "data/journey_transactions.parquet"),
        "user": "household_id",
        "profiles": {"file": str(shared / "data/journey_demographics.csv")},
        "sensitive": "age",
        "tables": {"product_id": DYNAMIC},
    }
    found = findings(SENSITIVE_ATTRIBUTE, {"unused": [0]}, target, brief=False)["age"]
    assert round(found.metrics["zero_ambiguity_share"].value, 4) == 0.4132
    assert round(found.metrics["mean_ambiguity"].value, 4) == 0.2916
    assert found.baseline["zero_ambiguity_share"].value == pytest.approx(0.41, abs=0.01)
    assert found.metrics["balanced_accuracy"].value >= 0.28
