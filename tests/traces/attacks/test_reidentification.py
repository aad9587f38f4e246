import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auditor.core.kinds import Settings
from auditor.core.measurements import Metric
from auditor.policy.rules import judge
from auditor.traces import batches
from auditor.traces.attacks.reidentification import REIDENTIFICATION, crowd, fingerprints, scores
from benchmarks.linking_alarms import RULES, finding
from benchmarks.linking_traces import SCENARIOS
from tests.traces.attacks import brute_force
from tests.traces.builders import loaded

DAY, EPOCH = 86_400, 1_700_000_000
OPEN, ORAM = {"role": "dynamic"}, {"role": "dynamic", "protection": "oram"}
BUYS = {"history": {"when": {"buys": 1}}}


def findings(columns, *, brief=True, files=None, **target):
    target = {"user": "user", "time": "time", "tables": {"item": OPEN}, **target}
    with loaded(columns, target, files=files) as trace:
        return {found.subject: found for found in REIDENTIFICATION.run(trace, Settings(brief=brief))}


def reidentify(columns, *, table=None, **target):
    return findings(columns, tables={"item": OPEN | (table or {})}, **target)["item"]


def status(measurement):
    return judge(measurement, [rule.model_copy(update={"required": True}) for rule in RULES]).status


def advantage(measurement):
    return measurement.metrics["advantage"].value


def shop(users=100, events=12, items=500, tick=1):
    rng, size = np.random.default_rng(0), users * events
    return {
        "user": np.arange(users).repeat(events),
        "time": EPOCH + np.sort(rng.integers(30 * DAY, size=(users, events))).ravel() // tick * tick,
        "item": rng.integers(items, size=size),
        "buys": rng.integers(2, size=size),
    }


def visits(users=60, events=6):
    """One short visit for each user, an hour apart."""
    user = np.arange(users).repeat(events)
    return {"user": user, "time": EPOCH + user * 3600 + np.arange(len(user)), "item": np.arange(len(user))}


EVENT = st.tuples(
    st.integers(1, 4), st.integers(0, 9), st.sampled_from([-(2**63), 0, 2**62]), st.integers(0, 1)
)


@settings(max_examples=6)
@given(st.lists(EVENT, min_size=8, max_size=40))
def test_matches_brute_force(more):
    events = [(user, 5 * time + user, *rest) for user, time, *rest in [(1, 0, 0, 1), (1, 1, 2**62, 1), *more]]
    user, time, item, buys = zip(*events, strict=True)
    found = reidentify({"user": user, "time": np.add(time, EPOCH), "item": item, "buys": buys}, **BUYS)
    gaps, caps = [seconds or 99 for seconds in scores.GAP_SECONDS], scores.MAX_SIGHTINGS
    timing = dict.fromkeys(brute_force.keys(events, 1), ([0], [0]))
    assert found.baseline["f1"].value == pytest.approx(brute_force.best_f1(timing, gaps, caps))
    for length in (1, 2, 3, 20):
        strategy = found.strategies[f"last_{length}"]
        expected, f1 = (
            brute_force.best_f1(brute_force.keys(events, length), gaps, caps),
            strategy.metrics["f1"],
        )
        assert f1.value > expected if strategy.facts["with_timing"] else f1.value == pytest.approx(expected)


@pytest.mark.parametrize("name", SCENARIOS)
def test_no_false_alarm_and_no_false_pass(name):
    scenario = SCENARIOS[name]
    blocked = "inconclusive" if scenario.lacking else "fail"
    assert finding(scenario, 0).status == (blocked if scenario.leaks else "pass")


def test_baskets_of_complete_journey_are_linked_by_a_sliding_window(shared):
    events = pq.read_table(shared / "data" / "journey_transactions.parquet").to_pandas()
    events = events.sort_values(["household_id", "transaction_timestamp"], kind="stable")
    baskets = events.groupby(["household_id", "transaction_timestamp"]).size().reset_index(name="items")
    starts, products = baskets["items"].cumsum() - baskets["items"], events["product_id"].to_numpy()
    firsts = starts.groupby(baskets["household_id"]).transform("min")
    lists = [products[max(first, start - 20) : start] for first, start in zip(firsts, starts, strict=True)]
    columns = {"user": baskets["household_id"], "time": baskets["transaction_timestamp"], "item": lists}
    found = reidentify(columns)
    assert found.strongest == "overlap"
    assert found.metrics["recall"].value >= 0.75
    assert found.metrics["precision"].value >= 0.95


def test_the_order_of_lines_and_a_brief_run_change_no_figure():
    columns = shop(items=8, tick=DAY)
    found = reidentify(columns, brief=False, **BUYS)
    assert reidentify({name: column[::-1] for name, column in columns.items()}, brief=False, **BUYS) == found
    brief = reidentify(columns, **BUYS)
    assert (brief.strategies, brief.curves) == (found.strategies, {})


def test_users_are_followed_across_updates_of_their_history():
    user = np.tile(np.arange(50), 11)
    columns = {"user": user, "time": EPOCH + np.arange(550) // 50 * DAY + user, "item": np.arange(550)}
    found = reidentify(columns, brief=False)
    assert (status(found), found.facts["right_links"], found.facts["repeat_queries"]) == ("fail", 500, 500)
    assert (found.facts["followed_seconds"], found.facts["followed_queries"]) == (10 * DAY, 11)
    followed = {point.x: point.y.value for point in found.curves["followed"]}
    assert (followed[7 * DAY], followed[30 * DAY]) == (1, 0)


def test_an_assumed_history_is_named_and_can_be_denied():
    assert "`history: none`" in reidentify(shop()).notes[0]
    denied = reidentify(shop(), history="none")
    assert (status(denied), denied.basis, denied.notes) == ("pass", "measured", ())


def test_long_keys_see_through_256_rows_a_page():
    columns = shop(users=200, events=40, items=512)
    found = reidentify(columns, table={"row_bytes": 16}, observer={"granularity": "page"})
    assert found.strategies["last_5"].metrics["advantage"].high < 0.3
    assert (found.strongest, status(found)) == ("last_20", "fail")


@pytest.mark.parametrize(("length", "keys"), [(2, {"last_1", "last_2"}), (7, {"last_5", "whole_history"})])
def test_keys_end_at_the_length_of_the_history(length, keys):
    tried = set(reidentify(shop(items=3), history={"length": length}).strategies)
    assert keys <= tried
    assert "last_10" not in tried


def test_daily_timestamps_hide_nothing():
    assert status(reidentify(shop(tick=DAY))) == "fail"


def test_a_rotating_key_breaks_the_links_of_recorded_rows():
    columns = shop(events=3) | {"item": np.arange(100).repeat(3)}
    hashed = {"scheme": "siphash", "size": 10**6, "key": 1}
    same = reidentify(columns, table={"hash": hashed}, values="raw", history="none")
    rotated = reidentify(columns, table={"hash": hashed | {"rotate_days": 0.1}}, values="raw", history="none")
    assert (advantage(same), status(rotated)) == (1, "pass")


def test_a_declared_protection_passes_by_construction_even_where_timing_links_every_query():
    found = reidentify(visits(), table=ORAM)
    assert (status(found), found.basis) == ("pass", "by_construction")


def test_an_open_table_is_not_cleared_by_perfect_timing():
    found = reidentify(visits(), history="none")
    assert status(found) == "inconclusive"
    assert "Timing alone" in found.incomplete


def test_few_returning_users_decide_nothing():
    assert status(reidentify(shop(users=29))) == "inconclusive"


def test_only_padding_hides_how_a_protected_history_grows():
    user, step = np.arange(60).repeat(40), np.tile(np.arange(40), 60)
    columns = {"user": user, "time": EPOCH + user * 310 + step * 100, "item": step}
    found = reidentify(columns, table=ORAM, history={"length": 50})
    assert (status(found), found.strongest) == ("fail", "history_length")
    assert status(reidentify(columns, table=ORAM | {"pad_to": 50}, history={"length": 50})) == "pass"


def test_lists_that_grow_with_every_query_are_linked_by_their_lengths():
    columns, rng = shop(events=6), np.random.default_rng(1)
    for name in ("item", "buys"):
        columns[name] = [[0] * (start + step) for start in rng.integers(1, 60, 100) for step in range(6)]
    found = findings(columns, tables={"item": ORAM, "buys": ORAM})[None]
    assert advantage(found.strategies["read_counts"]) > 0.9
    padded = findings(columns, tables=dict.fromkeys(("item", "buys"), ORAM | {"pad_to": 70}))[None]
    assert (advantage(padded), padded.basis) == (0, "by_construction")


def test_a_history_of_recorded_lists_is_attacked_whatever_the_target_says_of_it():
    columns = shop(items=10**6)
    items = columns["item"].reshape(100, 12).tolist()
    columns["item"] = [own[: end + 1][-6:] for own in items for end in range(12)]
    for history in ("none", {"length": 1}, {"lists": False, "when": {"buys": 1}}):
        assert reidentify(columns, history=history).strategies["overlap"].metrics["f1"].value == 1


def test_one_steady_place_in_a_fused_table_links():
    columns, rng = shop(), np.random.default_rng(1)
    fused = rng.integers(30, size=(1200, 20))
    fused[:, 7:9] = rng.integers(30, size=(100, 2))[columns["user"]]
    found = reidentify(columns | {"item": list(fused)}, history="none")
    assert (found.strongest, status(found)) == ("joint", "fail")


def test_a_row_that_moves_to_another_table_links():
    columns = shop(items=5000)
    item = [f"item {number}" for number in columns["item"]]
    tables = {"item": OPEN, "previous": OPEN}
    found = findings(
        columns | {"item": item, "previous": ["none", *item[:-1]]}, tables=tables, history="none"
    )
    assert (advantage(found["item"]) < 0.1, advantage(found[None]) > 0.9) == (True, True)


def test_a_counter_links():
    counter = np.random.default_rng(1).integers(10**5, size=100).repeat(12) + np.tile(np.arange(12), 100) * 3
    assert advantage(reidentify(shop() | {"item": counter}, history="none")) > 0.9


def test_two_random_shares_of_a_user_link_by_their_joint_key():
    columns = shop(users=40, events=200, items=40)
    columns |= {"a": columns["item"], "b": (columns["user"] - columns["item"]) % 40}
    found = findings(columns, tables={"item": ORAM, "a": OPEN, "b": OPEN}, history="none")[None]
    assert (status(found), found.facts["tables"]) == ("fail", "a, b")


@pytest.mark.parametrize("lowest", [0, 10**6], ids=["shared", "fused"])
def test_a_steady_row_among_shuffled_dummies_links(lowest):
    columns, rng = shop(), np.random.default_rng(1)
    device = lowest + rng.integers(10**5, size=50)[columns["user"] // 2]
    columns["item"] = [rng.permutation([own, *rng.integers(10**5, size=9)]) for own in device]
    assert status(reidentify(columns)) == "fail"


def test_events_without_a_time_keep_linking_from_passing():
    columns = shop()
    columns["time"] = [
        time if buys else None for time, buys in zip(columns["time"], columns["buys"], strict=True)
    ]
    assert status(reidentify(columns, history="none")) == "inconclusive"


def test_calling_an_open_table_physical_does_not_deny_its_history():
    assert status(reidentify(shop(), table={"recorded": "physical"})) == "fail"


def test_signals_that_each_change_now_and_then_link_together():
    columns, rng = shop(users=300), np.random.default_rng(1)
    for name in "abcdefgh":
        own = rng.integers(12, size=300)[columns["user"]]
        columns[name] = np.where(rng.random(3600) < 0.85, own, rng.integers(12, size=3600))
    found = findings(columns, tables={"item": ORAM} | dict.fromkeys("abcdefgh", OPEN), history="none")[None]
    assert (found.strongest, advantage(found) > 0.6) == ("joint", True)


@pytest.mark.parametrize(("accounts", "queries"), [(5, 2000), (10_000, 1)], ids=["polling", "passing by"])
def test_accounts_that_all_read_one_row_hide_nobody(accounts, queries):
    people, noise = shop(items=5000), shop(users=accounts, events=queries, items=1)
    people["item"], noise["user"] = people["user"] + 1, noise["user"] + 100
    columns = {name: np.concatenate([people[name], noise[name]]) for name in people}
    assert advantage(reidentify(columns, history="none")) > 0.9


def test_static_tables_link_from_a_file_of_profiles():
    files = {"profiles.parquet": {"user": range(100), "street": [f"no. {user // 2}" for user in range(100)]}}
    tables = {"item": ORAM, "street": {"role": "static"}}
    found = findings(shop(), tables=tables, profiles={"file": "profiles.parquet"}, files=files)
    assert (status(found["item"]), status(found[None]), found[None].facts["tables"]) == (
        "pass",
        "fail",
        "street",
    )


def test_a_protected_first_table_does_not_pass_for_the_others():
    found = findings(shop(), tables={"buys": ORAM, "item": OPEN})
    assert (advantage(found["buys"]), found[None].strongest, status(found[None])) == (0, "histories", "fail")


def test_a_few_people_with_a_list_length_of_their_own_are_counted():
    columns = shop(users=300)
    columns["item"] = [
        [0] * (9 + user if user < 3 else 1 + row % 4)
        for user, row in zip(columns["user"], columns["item"], strict=True)
    ]
    found = reidentify(columns, table=ORAM)
    assert (advantage(found) < 0.1, found.metrics["fingerprinted_users"].value, status(found)) == (
        True,
        3,
        "fail",
    )
    assert status(reidentify(columns, table=ORAM, sample=True)) == "inconclusive"


@pytest.mark.parametrize(("holders", "marked"), [(1, 1), (4, 4), (5, 0)])
def test_a_row_that_fewer_than_five_people_read_marks_them(holders, marked):
    columns = shop(items=20)
    columns["item"][columns["user"] < holders] = 99
    assert reidentify(columns, history="none").metrics["fingerprinted_users"].value == marked


@pytest.mark.parametrize(
    ("table", "cell"),
    [
        (ORAM, lambda marked, line: [0] * (40 + line if marked else 1 + line % 4)),
        (OPEN, lambda marked, line: [0] * (9 if marked else 1 + line % 4)),
        (ORAM, lambda marked, line: 0 if marked else None),
    ],
)
def test_read_counts_mark_a_person_in_any_table(table, cell):
    columns = shop()
    columns["item"] = [cell(user == 0, line) for line, user in enumerate(columns["user"])]
    assert reidentify(columns, table=table).metrics["fingerprinted_users"].value == 1


@pytest.mark.parametrize(("days_apart", "marked"), [(1, 1), (0, 0)])
def test_an_odd_hour_marks_a_person_who_keeps_it_for_days(days_apart, marked):
    columns = shop()
    columns["time"] = columns["time"] // DAY * DAY + columns["time"] % (DAY // 2)  # all before noon
    columns["time"][:12] = (
        EPOCH // DAY * DAY + 23 * 3600 + np.arange(12) * days_apart * DAY + np.arange(12) ** 3
    )
    assert reidentify(columns, table=ORAM).metrics["fingerprinted_users"].value == marked


@pytest.mark.parametrize("devices", [20, 700, 10**9])
def test_a_large_trace_is_bounded_from_both_sides(monkeypatch, devices):
    columns = shop(users=3000, events=5)
    columns["item"] = np.random.default_rng(1).integers(devices, size=3000)[columns["user"]]
    whole = advantage(reidentify(columns, history="none"))
    monkeypatch.setattr(batches, "BATCH_EVENTS", 1000)
    monkeypatch.setattr(batches, "MIN_USERS", 100)
    found = reidentify(columns, history="none")
    bounded = found.metrics["advantage"]
    assert found.facts["sampled_share"] < 0.1
    assert bounded.low <= whole <= bounded.high
    assert bounded.value == pytest.approx(whole, abs=2 * crowd.TOLERANCE)


@pytest.mark.parametrize("users", [1, 3])
def test_batches_may_be_empty(monkeypatch, users):
    columns = shop(users=users)
    columns |= {"item": [[row] * (row % 3) for row in columns["item"]], "town": columns["user"]}
    hashed = OPEN | {"hash": {"scheme": "farmhash", "size": 9}}
    tables = {"item": hashed, "buys": OPEN, "town": {"role": "static"}}
    monkeypatch.setattr(batches, "BATCH_EVENTS", 1)
    found = findings(columns, tables=tables, values="raw", brief=False)
    assert [each.incomplete.startswith("Only") for each in found.values()] == [True, True]


def test_a_clear_leak_does_not_leave_the_other_tables_untested(monkeypatch):
    columns = shop(users=3000, events=5, items=10**6)
    monkeypatch.setattr(batches, "BATCH_EVENTS", 250)
    monkeypatch.setattr(batches, "MIN_USERS", 50)
    for towns, expected in ((100, "pass"), (2000, "fail")):
        columns["buys"] = np.random.default_rng(1).integers(towns, size=3000)[columns["user"]]
        found = findings(columns, tables={"item": OPEN, "buys": {"role": "static"}})
        assert (status(found["item"]), status(found[None])) == ("fail", expected)


def test_a_large_trace_is_read_on_while_the_policy_cannot_decide(monkeypatch):
    columns = shop(users=3000, events=5)
    columns["item"] = np.random.default_rng(1).integers(8000, size=3000)[columns["user"]]
    whole = advantage(reidentify(columns, history="none"))
    monkeypatch.setattr(batches, "BATCH_EVENTS", 1000)
    monkeypatch.setattr(batches, "MIN_USERS", 100)
    target = {"user": "user", "time": "time", "tables": {"item": OPEN}, "history": "none"}
    with loaded(columns, target) as trace:
        (early,) = REIDENTIFICATION.run(trace, Settings())
        (late,) = REIDENTIFICATION.run(trace, Settings(decided=lambda _found, _metric: False))
    wide, narrow = early.metrics["advantage"], late.metrics["advantage"]
    assert wide.low < narrow.low <= whole <= narrow.high < wide.high
    # A waiver's `up_to` goes by the value, which must not understate the leak.
    assert advantage(early) >= advantage(late) == pytest.approx(whole, abs=0.05)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ({"time": None}, "inconclusive"),
        ({"time": None, "tables": {"item": ORAM}}, "pass"),
        ({"tables": {"item": OPEN | {"drop": True}, "buys": ORAM}}, "pass"),
        ({"tables": {"item": {"role": "static"}}}, "not_tested"),
    ],
)
def test_input_that_is_lacking(target, expected):
    assert {status(found) for found in findings(shop(users=5), **target).values()} == {expected}


@pytest.mark.parametrize(("holders", "marked"), [(2, 2), (8, 0)])
def test_a_habit_is_held_against_the_users_of_every_batch(monkeypatch, holders, marked):
    columns = shop(users=1000, events=10, items=100)
    columns["buys"] = np.random.default_rng(1).integers(100, size=10_000)
    columns["item"][columns["user"] < holders] = columns["buys"][columns["user"] < holders] = 7
    monkeypatch.setattr(batches, "BATCH_EVENTS", 600)
    monkeypatch.setattr(batches, "MIN_USERS", 50)
    found = findings(columns, tables={"item": OPEN, "buys": OPEN}, history="none")["item"]
    assert found.facts["sampled_share"] < 0.1
    assert found.metrics["fingerprinted_users"] == Metric(value=marked)


@pytest.mark.parametrize(("holders", "marked"), [(1, 1), (8, 0)])
def test_returns_to_rare_rows_are_held_against_the_users_of_every_batch(monkeypatch, holders, marked):
    columns = shop(users=400, events=12, items=50)
    columns["item"][columns["user"] < holders] = 99 + np.arange(12 * holders) % 4
    monkeypatch.setattr(batches, "BATCH_EVENTS", 600)
    monkeypatch.setattr(batches, "MIN_USERS", 50)
    assert reidentify(columns, history="none").metrics["fingerprinted_users"] == Metric(value=marked)


def test_a_search_that_stops_early_gives_a_lower_bound_and_goes_on_in_the_other_tables(monkeypatch):
    columns = shop(events=30, items=100)
    columns["buys"] = np.random.default_rng(1).integers(100, size=3000)
    now_and_then = np.arange(3000) % 4 == 0
    columns["item"] = np.where(now_and_then & (columns["user"] < 9), -1 - columns["user"], columns["item"])
    columns["buys"][now_and_then & (columns["user"] == 50)] = -1
    monkeypatch.setattr(fingerprints, "ENOUGH", 3)
    found = findings(columns, tables={"item": OPEN, "buys": OPEN}, history="none")
    counts = [each.metrics["fingerprinted_users"] for each in found.values()]
    assert counts == [Metric(value=3, low=3), Metric(value=1)]


def test_a_clear_leak_is_searched_only_until_its_count_is_a_breach():
    assert reidentify(shop()).metrics["fingerprinted_users"] == Metric(value=10, low=10)


def test_a_person_who_is_marked_in_two_ways_counts_once():
    columns = shop(items=100)
    columns["user"] = [f"user {number}" for number in columns["user"]]
    columns["item"][:12] = -1
    columns["time"][:12] = EPOCH + 4321 * np.arange(12)
    found = reidentify(columns, history="none")
    assert (found.metrics["fingerprinted_users"].value, found.facts["fingerprint_schedule"]) == (1, True)


def test_no_schedule_singles_out_a_household_of_complete_journey(shared):
    events = pq.read_table(shared / "data" / "journey_transactions.parquet")
    names = {"user": "household_id", "time": "transaction_timestamp", "item": "product_id"}
    found = reidentify({name: events[column] for name, column in names.items()}, table=ORAM | {"pad_to": 200})
    assert status(found) == "pass"
