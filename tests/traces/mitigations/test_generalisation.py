import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auditor.core.kinds import Settings
from auditor.traces.attacks.identification import IDENTIFICATION
from auditor.traces.mitigations import generalisation
from auditor.traces.mitigations.generalisation import GENERALISATION
from auditor.traces.mitigations.lattice import Buckets, best_levels, build_hierarchy
from tests.traces.builders import loaded

FINDING = ("identification", None)


def target_of(columns):
    return {"user": "user", "tables": {name: {"role": "static"} for name in columns if name != "user"}}


def min_k(trace):
    return IDENTIFICATION.run(trace, Settings(brief=True))[0].metrics["min_k"].value


@pytest.fixture
def generalised(offers, following):
    """The one candidate, having checked that it reaches k, and that its printed lines do the same."""

    def check(columns, k=5, target=None):
        target = target or target_of(columns)
        with loaded(columns, target) as trace:
            (candidate,) = offers(GENERALISATION, trace, FINDING, k=k)
            measured = min_k(candidate.apply(trace))
        with loaded(columns, following(target, candidate)) as trace:
            assert min_k(trace) == measured >= k
        return candidate

    return check


def test_rare_values_are_pooled_without_being_named(generalised):
    country = ["UK"] * 50 + ["France"] * 20 + ["Bahrain"] * 2 + ["Malta"] * 2 + [None]
    candidate = generalised({"user": range(75), "country": country})
    assert candidate.lines == {"tables": {"country": {"keep": ["France", "UK"]}}}
    assert candidate.cost["users_affected"].value == pytest.approx(5 / 75)


def test_bands_merge_with_their_neighbours(generalised):
    age = ["18-24"] * 6 + ["25-44"] * 10 + ["45-64"] * 10 + ["65+"] * 6
    candidate = generalised({"user": range(32), "age": age, "sex": [0, 1] * 16})
    assert sorted(candidate.lines["tables"]["age"]["merge"].values()) == [
        ["18-24", "25-44"],
        ["45-64", "65+"],
    ]


@pytest.mark.parametrize("max_buckets", [10, 1000])
def test_a_table_of_user_ids_is_dropped_and_the_rest_kept(generalised, monkeypatch, max_buckets):
    monkeypatch.setattr(generalisation, "MAX_BUCKETS", max_buckets)
    candidate = generalised({"user": range(40), "id": range(40), "sex": [0, 1] * 20})
    assert (candidate.label, candidate.lines) == ("Drop id", {"tables": {"id": {"drop": True}}})


def test_a_user_who_moves_is_not_counted_twice(generalised):
    user = [*range(3), *range(3), *range(10, 50)]
    generalised({"user": user, "city": ["a"] * 3 + ["b"] * 3 + ["c"] * 10 + ["d"] * 30})


def test_a_generalised_target_can_be_taken_to_a_higher_k(generalised, following):
    rng = np.random.default_rng(0)
    columns = {"user": range(400), "a": rng.geometric(0.4, 400), "b": rng.choice(list("wxyz"), 400)}
    first = generalised(columns, k=5)
    second = generalised(columns, k=25, target=following(target_of(columns), first))
    assert "Drop" not in second.label


def test_nothing_is_offered_for_fewer_than_k_users(offers):
    columns = {"user": range(4), "a": range(4)}
    with loaded(columns, target_of(columns)) as trace:
        assert offers(GENERALISATION, trace, FINDING) == []


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(2, 12))
def test_the_search_finds_the_best_of_all_choices(seed, k):
    people = np.random.default_rng(seed).geometric(0.5, (80, 3)).clip(max=4)
    people = np.column_stack([np.unique(column, return_inverse=True)[1] for column in people.T])
    values, counts = np.unique(people, axis=0, return_counts=True)
    hierarchies = [
        build_hierarchy(np.bincount(c), np.zeros(c.max() + 1, bool), ordered=False) for c in people.T
    ]

    def reaches_k(choice):
        merged = np.column_stack(
            [level.groups[column] for level, column in zip(choice, people.T, strict=True)]
        )
        return np.unique(merged, axis=0, return_counts=True)[1].min() >= k

    best = max(
        sum(r.entropy for r in choice) for choice in itertools.product(*hierarchies) if reaches_k(choice)
    )
    chosen = best_levels(Buckets(list(values.T), counts.astype(float), counts), hierarchies, k)
    assert reaches_k(chosen)
    assert sum(level.entropy for level in chosen) == pytest.approx(best)
