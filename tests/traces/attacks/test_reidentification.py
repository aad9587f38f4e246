import itertools

import narwhals as nw
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auditor.core.kinds import Settings
from auditor.core.report import Rule
from auditor.policy.rules import judge
from auditor.traces.attacks.reidentification import REIDENTIFICATION, sampling
from auditor.traces.attacks.reidentification.keys import shown_keys
from auditor.traces.attacks.reidentification.scores import THRESHOLDS
from auditor.traces.attacks.reidentification.strata import strata
from auditor.traces.load import load
from benchmarks.linking_alarms import SCENARIOS, finding
from tests.traces.attacks import brute_force
from tests.traces.builders import lines, loaded, target_in

DAY, EPOCH = 86_400, 1_700_000_000
TARGET = {"user": "user", "time": "time", "tables": {"item": {"role": "dynamic"}}}
BUYS = {"history": {"when": {"buys": 1}}}


def reidentify(columns, *, table=None, brief=False, **target):
    tables = {"item": {"role": "dynamic", **(table or {})}}
    with loaded(columns, {**TARGET, "tables": tables, **target}) as trace:
        return REIDENTIFICATION.run(trace, Settings(brief=brief))[0]


def status(measurement):
    rule = Rule(attack="reidentification", metric="advantage", max=0.2, required=True)
    return judge(measurement, [rule]).status


def as_columns(events):
    user, time, item, buys = zip(*events, strict=True)
    return {"user": user, "time": np.add(time, EPOCH), "item": item, "buys": buys}


def shop(users=100, events=12, items=500, tick=1):
    rng, size = np.random.default_rng(0), users * events
    return {
        "user": np.arange(users).repeat(events),
        "time": EPOCH + rng.integers(30 * DAY, size=size) // tick * tick,
        "item": rng.integers(items, size=size),
        "buys": rng.integers(2, size=size),
    }


def visits(users=60, events=6):
    """One short visit for each user, an hour apart."""
    user = np.arange(users).repeat(events)
    return {"user": user, "time": EPOCH + user * 3600 + np.arange(len(user)), "item": np.arange(len(user))}


def links_of(trace, length):
    everything = sampling.Sampling()
    shown = shown_keys(trace.histories["item"], {"key": length}, everything, trace.engine)
    return next(strata(shown, ["key"], everything, trace.engine))[0][0].links


def test_worked_example():
    events = [("a", 1, 7, 1), ("a", 2, 8, 1), ("a", 5, 3, 0), ("a", 9, 4, 1), ("b", 3, 7, 1)]
    events += [("b", 6, 8, 1), ("b", 20, 5, 0), ("c", 4, 1, 1), ("c", 4, 2, 1), ("c", 7, 6, 0)]
    with loaded(as_columns(events), TARGET | BUYS) as trace:
        links = links_of(trace, 2)
    assert (len(links.gap), links.linkable.sum(), links.unique.mean()) == (8, 4, 0.75)
    for seconds, expected in {3: (4, 2), 100: (5, 2)}.items():
        made = links.gap <= seconds * 10**6
        assert (made.sum(), links.right[made].sum()) == expected


def test_online_retail(shared):
    target = {"trace": "online_retail.parquet", "user": "CustomerID", "time": "InvoiceDate"}
    target["tables"] = {"StockCode": {"role": "dynamic"}}
    with load(target_in(shared / "data", target), Settings()) as trace:
        (found,) = REIDENTIFICATION.run(trace, Settings())
    three = found.strategies["last_3"]
    figures = [three.metrics[name].value for name in ("unique_key_share", "precision", "recall")]
    assert figures == pytest.approx([0.9495, 0.8738, 0.9509], abs=5e-5)
    assert (three.facts["sightings"], three.facts["threshold_seconds"]) == (38_647, None)
    assert found.baseline["f1"].value == pytest.approx(0.07, abs=0.005)
    assert "last_10" not in found.strategies


EVENT = st.tuples(
    st.integers(1, 4), st.integers(0, 25), st.sampled_from([-(2**63), 0, 2**62]), st.integers(0, 1)
)


@settings(max_examples=10)
@given(st.lists(EVENT, min_size=8, max_size=40))
def test_matches_brute_force(more):
    events = [(1, 0, 0, 1), (2, 1, 2**62, 1), *more]
    found = reidentify(as_columns(events), **BUYS)
    for strategy in found.strategies.values():
        shown = brute_force.sightings(events, strategy.facts["key_length"])
        links, right, linkable = brute_force.counts(shown, strategy.facts["threshold_seconds"] or 99)
        timing = {((), time, user): 0 for _, time, user in shown}
        expected = {
            "f1": max(brute_force.f1(shown, seconds or 99) for seconds in THRESHOLDS),
            "precision": right / links if links else None,
            "recall": right / linkable if linkable else None,
            "unique_key_share": brute_force.unique_share(shown),
        }
        assert {name: strategy.metrics[name].value for name in expected} == pytest.approx(expected)
        assert strategy.facts["sightings"] == len(shown)
        baseline = max(brute_force.f1(timing, seconds or 99) for seconds in THRESHOLDS)
        assert strategy.facts["baseline_f1"] == pytest.approx(baseline)


def test_keys_of_a_table_with_two_rows_do_not_collide():
    histories = np.array(list(itertools.product([0, 1], repeat=13)))
    padded = np.hstack([histories[:, :7], np.zeros((len(histories), 7), int), histories[:, 7:]])
    user, time = np.indices(padded.shape).reshape(2, -1)
    with loaded({"user": user, "time": EPOCH + time, "item": padded.reshape(-1)}, TARGET) as trace:
        assert len(set(links_of(trace, 20).sightings.key)) == len(histories)


def test_the_order_of_lines_and_a_brief_run_change_no_figure():
    columns = shop(items=8)
    found = reidentify(columns, **BUYS)
    assert reidentify({name: column[::-1] for name, column in columns.items()}, **BUYS) == found
    brief = reidentify(columns, brief=True, **BUYS)
    assert (brief.strategies, brief.curves) == (found.strategies, {})


def test_users_are_followed_across_updates_of_their_history():
    user = np.tile(np.arange(50), 11)
    columns = {"user": user, "time": EPOCH + np.arange(550) // 50 * DAY + user, "item": np.arange(550)}
    found = reidentify(columns)
    assert status(found) == "fail"
    assert (found.facts["followed_seconds"], found.facts["followed_queries"]) == (10 * DAY, 11)
    followed = {point.x: point.y.value for point in found.curves["followed"]}
    assert (followed[7 * DAY], followed[30 * DAY]) == (1, 0)


def test_long_keys_see_through_256_rows_a_page():
    columns = shop(users=200, events=40, items=512)
    found = reidentify(columns, table={"row_bytes": 16}, observer={"granularity": "page"})
    assert found.strategies["last_5"].metrics["advantage"].high < 0.2
    assert (found.strongest, status(found)) == ("last_20", "fail")


def test_keys_end_at_the_length_of_the_history():
    assert list(reidentify(shop(items=3), history={"length": 2}).strategies) == ["last_1", "last_2"]


def test_daily_timestamps_hide_nothing():
    found = reidentify(shop(tick=DAY))
    assert (status(found), found.baseline["f1"].value) == ("fail", 0)


def test_oram_passes_even_where_timing_links_every_query():
    found = reidentify(visits(), table={"protection": "oram"})
    assert (status(found), found.baseline["f1"].value, found.facts["protected"]) == ("pass", 1, True)


def test_an_open_table_is_not_cleared_by_perfect_timing():
    found = reidentify(visits())
    assert status(found) == "inconclusive"
    assert "Timing alone" in found.doubt


def test_few_returning_users_decide_nothing():
    assert status(reidentify(shop(users=29))) == "inconclusive"


def test_lists_that_grow_with_every_query_are_linked_by_their_overlap():
    columns = shop(items=10**6)
    columns["time"] = np.sort(columns["time"].reshape(100, 12)).reshape(-1)
    items = columns["item"].reshape(100, 12).tolist()
    found = reidentify(columns | {"item": [own[: end + 1][-6:] for own in items for end in range(12)]})
    assert (found.strongest, found.metrics["f1"].value, status(found)) == ("overlap", 1, "fail")


def test_a_list_shows_its_last_entries_in_order():
    lists = [[1, 2, 3], [9, 2, 3], [1, 3, 2], [5, 3, 2]]
    found = reidentify({"user": [1, 1, 2, 2], "time": EPOCH + np.array([0, 2, 1, 3]), "item": lists})
    assert found.strategies["last_2"].metrics["f1"].value == 1
    assert "last_3" not in found.strategies


@pytest.mark.parametrize(("tick", "target"), [(1, {}), (1, BUYS), (DAY, {})])
def test_a_sample_of_keys_agrees_with_the_whole_where_one_row_dominates(monkeypatch, tick, target):
    columns = shop(users=1500, events=24, items=3000, tick=tick)
    columns["item"][np.random.default_rng(1).random(36_000) < 0.7] = 0
    target = {"history": {**target.get("history", {}), "length": 3}}
    whole = reidentify(columns, brief=True, **target)
    monkeypatch.setattr(sampling, "QUERIES", 12_000)
    sampled = reidentify(columns, **target)
    assert sampled.facts["sampled_share"] < 0.3
    assert sampled.facts["followed_estimate"]
    estimate = sampled.metrics["advantage"]
    assert estimate.low < whole.metrics["advantage"].value < estimate.high
    assert estimate.value == pytest.approx(whole.metrics["advantage"].value, abs=0.1)


def test_a_sample_misses_no_sighting_between_purchases():
    first, middle = EPOCH * 10**6, (EPOCH + 5 * DAY) * 10**6
    some = sampling.Sampling(0.1, slices=((first, first + 10**10), (middle, middle + 10**11)))
    with loaded(shop(users=200, events=24), {**TARGET, **BUYS}) as trace:

        def shown(plan):
            keys = shown_keys(trace.histories["item"], {"key": 2}, plan, trace.engine).drop_nulls("key")
            wanted = some.marked(keys, ["key"], trace.engine).filter(nw.col("drawn") | some.in_slices("time"))
            return set(lines(trace, wanted, "user", "time", "key"))

        assert len(shown(some)) > 100
        assert shown(some) == shown(sampling.Sampling())


def test_a_sample_with_too_few_users_is_drawn_again(monkeypatch):
    monkeypatch.setattr(sampling, "QUERIES", 20)
    found = reidentify(shop(users=200))
    assert (status(found), found.facts["sampled_share"]) == ("fail", pytest.approx(100 / 2400))


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ({"time": None}, "inconclusive"),
        (
            {
                "tables": {"item": {"role": "dynamic", "drop": True}, "buys": {"role": "dynamic"}},
                "history": {"table": "item"},
            },
            "inconclusive",
        ),
        ({"time": None, "table": {"protection": "oram"}}, "pass"),
        ({"tables": {"item": {"role": "static"}}}, "not_tested"),
    ],
)
def test_input_that_is_lacking(target, expected):
    assert status(reidentify(shop(users=5), **target)) == expected


@pytest.mark.parametrize("name", SCENARIOS)
def test_no_false_alarm_and_no_false_pass(name):
    statuses = {finding(SCENARIOS[name], seed).status for seed in range(2)}
    assert ("pass" if SCENARIOS[name].leaks else "fail") not in statuses


def test_a_protected_first_table_does_not_pass_for_the_others():
    rng = np.random.default_rng(0)
    columns = {
        name: rng.integers(size, size=3000) for name, size in (("user", 100), ("t", 10**5), ("item", 900))
    }
    tables = {
        "kind": {"role": "dynamic", "columns": "item", "protection": "oram"},
        "item": {"role": "dynamic"},
    }
    with loaded(columns, {"user": "user", "time": "t", "tables": tables}) as trace:
        found = {m.subject: m.metrics["advantage"].value for m in REIDENTIFICATION.run(trace, Settings())}
    assert found["kind"] == 0
    assert found["item"] > 0.8
