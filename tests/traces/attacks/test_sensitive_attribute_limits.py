"""No attribute passes because users were sampled, reads were thinned or a search was cut short."""

import numpy as np
import pytest
from scipy import sparse

from auditor.traces.attacks.sampling import cohort, sampler
from auditor.traces.attacks.sensitive_attribute import (
    SENSITIVE_ATTRIBUTE,
    attack,
    channels,
    observations,
    result,
    search,
)
from benchmarks.inference_traces import MONDAY, OPEN, ORAM, STATIC, larger_baskets, pair_of_rows
from tests.traces.attacks.inference import advantage, findings


def inferred(columns, tables):
    return findings(SENSITIVE_ATTRIBUTE, columns, {"sensitive": "group", "tables": tables})["group"]


def status_of(finding, metric):
    return next(check.status for check in finding.checks if check.rule.metric == metric)


@pytest.fixture
def long_histories(monkeypatch):
    """800 users with 100 reads each, of which a fifth fit the sample."""
    monkeypatch.setattr(sampler, "MAX_ACCESSES", 8000)
    user, rng = np.arange(800).repeat(100), np.random.default_rng(0)
    item, other = rng.integers(1, 50, (2, len(user)))
    time = MONDAY + rng.integers(10**6, size=len(user))
    return {"user": user, "time": time, "item": item, "other": other, "group": user % 2}


def test_one_telling_read_survives_thinning(long_histories):
    assert inferred(long_histories, {"item": OPEN}).status == "pass"
    long_histories["item"][100::200] = 0
    assert advantage(inferred(long_histories, {"item": OPEN}), "history") == 1


def test_one_telling_size_or_hour_survives_thinning(long_histories):
    long_histories["time"][100::200] = MONDAY - 3600
    long_histories["item"] = [[1, 2] if line % 200 == 100 else [1] for line in range(80_000)]
    found = inferred(long_histories, {"item": ORAM})
    assert (advantage(found, "read_counts"), advantage(found, "timing")) == pytest.approx((1, 1), abs=0.02)


def one_pair(columns):
    """Everyone reads row 0 of both tables once, and only group 1 in one query."""
    columns["item"][50::100] = columns["other"][60::200] = columns["other"][150::200] = 0


def one_order(columns):
    """Everyone reads rows 0 and 50 in a row, and the groups in opposite orders."""
    columns["time"] = np.sort(columns["time"].reshape(-1, 100)).ravel()
    columns["item"][50::200] = columns["item"][151::200] = 0
    columns["item"][51::200] = columns["item"][150::200] = 50


def one_gap(columns):
    """Queries are about an hour apart, and one pair of them in group 1 a few seconds."""
    gaps = np.random.default_rng(1).integers(1800, 5400, (800, 100))
    gaps[1::2, 50] = 5
    columns["time"] = (columns["time"][::100, None] + gaps.cumsum(axis=1)).ravel()


@pytest.mark.parametrize(
    ("plant", "item", "other"), [(one_pair, OPEN, OPEN), (one_order, OPEN, ORAM), (one_gap, ORAM, ORAM)]
)
def test_one_telling_pair_order_or_gap_survives_thinning(plant, item, other, long_histories):
    plant(long_histories)
    found = inferred(long_histories, {"item": item, "other": other})
    assert (found.status, advantage(found)) == ("fail", pytest.approx(1, abs=0.05))


@pytest.mark.parametrize(("leaks", "status"), [(False, "pass"), (True, "fail")])
def test_thinned_tables_with_too_many_rows_to_count_are_decided(leaks, status, long_histories, monkeypatch):
    monkeypatch.setattr(observations, "MAX_PAIRS", 10_000)
    long_histories["other"][100::200] *= not leaks
    found = inferred(long_histories, {"item": OPEN, "other": OPEN})
    assert (found.status, found.incomplete) == (status, None)


def test_histories_that_fit_no_batch_do_not_pass(monkeypatch):
    monkeypatch.setattr(sampler, "MAX_ACCESSES", 1000)
    user, rng = np.append(np.arange(200), np.arange(10).repeat(2100)), np.random.default_rng(0)
    time = MONDAY + rng.integers(10**6, size=len(user))
    found = inferred({"user": user, "time": time, "item": time % 5, "group": user % 2}, {"item": OPEN})
    assert (found.status, "too long" in found.incomplete) == ("inconclusive", True)


def test_a_family_that_is_learnt_in_part_does_not_pass(monkeypatch):
    """A user's one query names the group of a third of them, and a quarter of such pairs are learnt."""
    monkeypatch.setattr(channels, "ENTRIES_AT_ONCE", 5001)
    monkeypatch.setattr(channels, "MAX_LEARNT", 1)
    monkeypatch.setattr(search, "TELLING_PER_BLOCK", 0)
    rng = np.random.default_rng(0)
    (a, b), group = rng.integers(20, size=(2, 20_000)), rng.integers(2, size=20_000)
    group = np.where(rng.random(20_000) < 1 / 3, (a + b) % 2, group)
    found = inferred({"user": np.arange(20_000), "a": a, "b": b, "group": group}, {"a": OPEN, "b": OPEN})
    assert advantage(found) < 0.2 < found.metrics["advantage"].high


@pytest.mark.parametrize(("share", "status"), [(0.2, "fail"), (0, "pass")])
def test_rows_that_are_too_rare_for_the_sample_are_learnt_from_the_other_users(share, status, monkeypatch):
    for name in ("MAX_USERS", "MIN_USERS", "MIN_TOP_UP"):
        monkeypatch.setattr(cohort, name, 1500)
    rng, user = np.random.default_rng(0), np.arange(60_000)
    # Each row has about 20 readers, and so hardly ever two in the sample.
    tells = (user % 2 == 1) & (rng.random(len(user)) < share)
    item = 10 * np.where(tells, rng.integers(300, size=len(user)), rng.integers(300, 3000, len(user)))
    found = inferred({"user": user, "item": item * 7919 % 30_011, "group": user % 2}, {"item": OPEN})
    assert status_of(found, "tpr_at_1pct_fpr") == status
    assert found.metrics["tpr_at_1pct_fpr"].value == pytest.approx(max(share, 0.01), abs=0.04)


def search_quickly(monkeypatch, entries):
    monkeypatch.setattr(attack, "QUICK_ENTRIES", entries)


def test_a_search_on_a_share_of_the_reads_finds_the_pair_and_says_so(monkeypatch):
    search_quickly(monkeypatch, 80_000)
    monkeypatch.setattr(attack, "CLEAR_LEAK", 0.1)
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=1000)
    columns = pair_of_rows(groups, rng, steady=False)
    found = inferred(columns | {"group": groups[columns["user"]]}, {"item": OPEN, "other": OPEN})
    assert (found.status, found.facts["pair"]) == ("fail", "“item” with “other”")
    assert "share of the trace" in found.incomplete


def baskets(*, leaks):
    """Everyone reads item 0 and other 0 once. Only group 1 does so in one query, and not on one line."""
    user, rng = np.arange(1000).repeat(4), np.random.default_rng(0)
    item, other = rng.integers(1, 2000, (2, len(user), 6))
    item[::4, 0] = 0
    other[4 * np.arange(1000) + 2 * (1 - np.arange(1000) % 2 * leaks), 3] = 0
    return {"user": user, "item": item.tolist(), "other": other.tolist(), "group": user % 2}


@pytest.mark.parametrize(("leaks", "status"), [(True, "fail"), (False, "pass")])
def test_the_pairs_that_the_quick_search_left_out_are_searched_too(leaks, status, monkeypatch):
    search_quickly(monkeypatch, 2000)
    monkeypatch.setattr(channels, "ENTRIES_AT_ONCE", 30_000)
    found = inferred(baskets(leaks=leaks), {"item": OPEN, "other": OPEN})
    assert (found.status, found.incomplete) == (status, None)
    assert advantage(found) == pytest.approx(float(leaks), abs=0.1)


def test_the_rarest_telling_features_stay_when_there_are_too_many(monkeypatch):
    monkeypatch.setattr(search, "TELLING_ENTRIES", 100)
    present = sparse.csr_array(np.arange(100)[:, None] < [90, 5, 60, 20])
    (kept,) = search._within_bound([present[:, :2], present[:, 2:]])
    assert kept.sum(axis=0).tolist() == [5, 20]


def test_more_pairs_than_can_be_searched_do_not_pass(monkeypatch):
    search_quickly(monkeypatch, 2000)
    monkeypatch.setattr(attack, "MAX_ENTRIES", 10_000)
    monkeypatch.setattr(attack, "ENTRIES_PER_READ", 1)
    found = inferred(baskets(leaks=True), {"item": OPEN, "other": OPEN})
    assert (found.status, "too many pairs" in found.incomplete) == ("inconclusive", True)


def test_more_profiles_than_are_kept_do_not_pass(monkeypatch):
    user, rng = np.arange(1000).repeat(6), np.random.default_rng(0)
    a, b = rng.integers(5, size=(2, len(user)))
    columns = {"user": user, "a": a, "b": b, "group": user % 2}
    assert inferred(columns, {"a": STATIC, "b": STATIC}).status == "pass"
    monkeypatch.setattr(observations, "MAX_PROFILES", 3000)
    found = inferred(columns, {"a": STATIC, "b": STATIC})
    assert (found.status, "change too often" in found.incomplete) == ("inconclusive", True)


def test_more_tables_than_are_paired_do_not_pass(monkeypatch):
    monkeypatch.setattr(result, "MAX_PAIRED", 1)
    a, b, group = np.random.default_rng(0).integers(2, size=(3, 1000))
    found = inferred({"user": np.arange(1000), "a": a, "b": b, "group": group}, {"a": OPEN, "b": OPEN})
    assert (found.status, "tried in pairs" in found.incomplete) == ("inconclusive", True)


def test_padding_hides_the_sizes_of_queries_and_not_their_number():
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=1000)
    columns, padded = larger_baskets(groups, rng), {"item": ORAM | {"pad_to": 8}}
    assert inferred(columns | {"group": groups[columns["user"]]}, padded).status == "fail"
    columns = {"user": np.arange(1000), "item": [[1] * (1 + group) for group in groups], "group": groups}
    assert inferred(columns, {"item": ORAM}).status == "fail"
    found = inferred(columns, padded)
    assert (found.status, found.basis) == ("pass", "by_construction")
