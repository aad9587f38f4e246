import numpy as np
import pytest

from auditor.traces.attacks.hash_inversion import HASH_INVERSION, attack
from auditor.traces.attacks.sampling import cohort
from benchmarks.inference_traces import flat, long_tail
from tests.traces.attacks.inference import DAY, advantage, findings, reordered, shoppers

MODULO = {"scheme": "modulo", "size": 64}
SIPHASH = {"scheme": "siphash", "size": 5000, "key": [1, 2]}
PAGES = {"observer": {"granularity": "page"}}


def shift(size, key=1234):
    return {"scheme": "shift", "size": size, "key": key}


def trace(reads=long_tail, users=400):
    rng = np.random.default_rng(0)
    user, item = reads(np.zeros(users, int), rng)
    return {"user": user, "item": rng.permutation(200)[item]}


def inverted(columns, table, target=None, **options):
    target = {"tables": {"item": {"role": "dynamic", **table}}, **(target or {})}
    return findings(HASH_INVERSION, columns, target, **options)["item"]


def prior_of(items):
    values, counts = np.unique(items, return_counts=True)
    return {"prior.parquet": {"value": values, "count": counts}}


@pytest.mark.parametrize("role", ["static", "dynamic"])
def test_an_unhashed_table_of_user_ids_is_read_outright(role):
    found = inverted({"user": np.arange(50), "item": np.arange(50)}, {"role": role})
    assert (found.status, found.metrics["top1"].value, advantage(found)) == ("fail", 1, 1)


@pytest.mark.parametrize(
    ("items", "table"), [([1, 2], {"protection": "oram"}), ([7, 7], {}), ([None, 1], {})]
)
def test_a_protected_or_single_valued_table_gives_nothing(items, table):
    found = inverted({"item": items}, table)
    assert (found.status, advantage(found)) == ("pass", 0)


def test_a_known_hash_leaves_only_the_choice_within_a_row():
    found = inverted(trace(flat), {"hash": {"scheme": "modulo", "size": 50}}, brief=False)
    assert [point.y.value for point in found.curves["top_k"][:5]] == pytest.approx(
        [0.25, 0.5, 0.75, 1, 1], abs=0.02
    )
    assert found.baseline["top1"].value == pytest.approx(0.005, abs=0.002)


@pytest.mark.parametrize("size", [211, 100_003, 2**40])
def test_a_shift_key_is_recovered_and_never_shown(size):
    found = inverted(trace(), {"hash": shift(size, 987_654_321)}, brief=False)
    assert (found.status, found.metrics["key_recovered"].value, advantage(found)) == ("fail", 1, 1)
    assert not found.strategies["known_hash"].decides
    assert 1 < found.metrics["accesses_to_key"].value < 100
    assert "987654321" not in found.model_dump_json()


def test_a_flat_prior_does_not_find_a_key_of_zero():
    found = inverted(trace(flat), {"hash": shift(200, 0)}, brief=False)
    assert (found.status, found.metrics["key_recovered"].value) == ("pass", 0)
    assert found.strategies["likelihood"].metrics["accesses_to_key"].value is None


def test_the_order_of_ids_gives_no_lookup_away():
    ids = np.arange(200)
    columns = {"user": ids.repeat(200), "item": np.tile(ids, 200)}
    table = {"hash": {"scheme": "lookup", "file": "map.parquet"}}
    assert inverted(columns, table, files={"map.parquet": {"value": ids, "row": ids}}).status == "pass"


@pytest.mark.parametrize(("dropped", "together"), [(None, "history"), ("user", "query")])
def test_cooccurrence_opens_a_secret_hash_that_frequencies_do_not(dropped, together):
    columns = {name: cells for name, cells in shoppers().items() if name != dropped}
    if dropped:  # a query is then a line, with a list of items
        columns = {"time": columns["time"][::3], "item": columns["item"].reshape(-1, 3).tolist()}
    found = inverted(columns, {"hash": SIPHASH})
    assert (found.status, found.strongest, found.facts["cooccurrence"]) == ("fail", "cooccurrence", together)
    assert advantage(found, "rank") < 0.3 < 0.8 < advantage(found)


def test_cooccurrence_works_where_values_share_rows():
    found = inverted(shoppers(), {"hash": SIPHASH | {"size": 300}}, brief=False)
    assert 0.95 > advantage(found, "known_hash") > advantage(found) > 0.5


def test_a_table_that_only_a_better_search_would_open_does_not_pass():
    found = inverted(shoppers(), {"hash": SIPHASH | {"size": 60}})
    assert found.status == "inconclusive"
    assert advantage(found) < 0.2 < found.facts["hinted_top1"]


def test_daily_timestamps_merge_queries_and_hide_nothing():
    columns = shoppers()
    assert inverted(columns | {"time": columns["time"] // DAY * DAY}, {"hash": SIPHASH}).status == "fail"


def test_one_dominant_value_is_no_leak_and_hides_none():
    columns = trace(flat, users=1500)
    columns["item"] = np.where(np.random.default_rng(1).random(30_000) < 0.95, 200, columns["item"])
    keyed = inverted(columns, {"hash": SIPHASH})
    assert (keyed.status, round(keyed.metrics["top1"].value, 2)) == ("pass", 0.95)
    assert inverted(columns, {"hash": {"scheme": "farmhash", "size": 1000}}).status == "fail"


@pytest.mark.parametrize("hashed", [{}, {"hash": shift(256 * 400)}])
def test_pages_of_256_rows_hide_only_neighbours(hashed):
    columns, table = trace(), {"row_bytes": 16, **hashed}
    assert inverted(columns | {"item": columns["item"] * 256}, table, PAGES).status == "fail"
    assert inverted(columns | {"item": columns["item"] % 40}, table, PAGES).status == "pass"


def test_rotation_starves_cooccurrence_and_barely_slows_a_shift():
    columns = shoppers()
    assert inverted(columns, {"hash": SIPHASH | {"rotate_days": 0.1}}).status == "inconclusive"
    found = inverted(columns, {"hash": shift(127) | {"rotate_days": 10}})
    assert (found.status, found.facts["periods"], found.metrics["key_recovered"].value) == ("fail", 6, 1)


def test_a_static_table_under_a_secret_hash_falls_to_rank():
    item = np.random.default_rng(0).choice(["a", "b", "c"], 900, p=[0.55, 0.3, 0.15])
    found = inverted({"user": np.arange(900), "item": item}, {"role": "static", "hash": SIPHASH})
    assert (found.status, advantage(found, "rank")) == ("fail", 1)


def test_a_prior_file_is_all_that_is_known_of_frequencies():
    table, columns = {"hash": SIPHASH, "prior": "prior.parquet"}, trace()
    assert inverted(columns, table, files=prior_of(columns["item"])).status == "fail"
    assert advantage(inverted(columns, table, files=prior_of(np.arange(200))), "rank") < 0.05


@pytest.mark.parametrize("key", [{"key": 1234}, {}])
def test_rows_are_scored_on_a_held_out_half_of_the_prior(key):
    columns, table = trace(), {"hash": {"scheme": "shift", "size": 101, **key}}
    rows = columns | {"item": (columns["item"] + 1234) % 101}
    assert "`prior`" in inverted(rows, table, {"values": "rows"}).missing
    table["prior"] = "prior.parquet"
    found = inverted(rows, table, {"values": "rows"}, files=prior_of(columns["item"]), brief=False)
    truth = inverted(columns, {"hash": shift(101)})
    assert found.metrics["top1"].value == pytest.approx(truth.metrics["top1"].value, abs=0.03)
    assert found.metrics["top1"].estimate
    assert (found.metrics["key_recovered"].value, found.metrics["key_recovered"].estimate) == (1, not key)


@pytest.mark.parametrize("stated", [shift(101, 5), SIPHASH])
def test_rows_do_not_pass_under_a_wrong_key(stated):
    columns, table = trace(), {"hash": stated, "prior": "prior.parquet"}
    rows = columns | {"item": (columns["item"] + 1234) % 101}
    found = inverted(rows, table, {"values": "rows"}, files=prior_of(columns["item"]))
    assert found.status == "inconclusive"
    assert "do not fit" in found.doubt


def test_the_estimate_does_not_flatter_a_sparse_prior():
    items = np.random.default_rng(0).integers(10_000, size=8000)
    table = {"hash": {"scheme": "modulo", "size": 1000}, "prior": "prior.parquet"}
    found = inverted({"item": items % 1000}, table, {"values": "rows"}, files=prior_of(items))
    assert found.metrics["top1"].value == pytest.approx(0.1, abs=0.02)


def test_rows_behind_a_secret_hash_do_not_escape_cooccurrence():
    columns, table = shoppers(), {"hash": {"scheme": "siphash", "size": 5000}, "prior": "prior.parquet"}
    found = inverted(columns, table, {"values": "rows"}, files=prior_of(columns["item"]))
    assert found.facts["simulated"]
    assert (found.status, found.strongest) == ("fail", "cooccurrence")


@pytest.mark.parametrize("bound", [(attack, "MATCHED_ITEMS", 8), (cohort, "MAX_USERS", 80)])
def test_no_table_passes_because_the_attack_was_bounded(bound, monkeypatch):
    monkeypatch.setattr(*bound)
    found = inverted(shoppers(), {"hash": SIPHASH})
    assert found.metrics["advantage"].high > 0.9
    assert found.status != "pass"


@pytest.mark.parametrize("users", [1, 2, 40])
def test_too_few_users_never_pass(users):
    found = inverted(trace(flat, users), {"hash": SIPHASH}, brief=False)
    assert found.status == "inconclusive"
    assert "Fewer than 30" in found.doubt


def test_the_order_of_lines_the_type_of_ids_and_brevity_change_nothing():
    columns, table = shoppers(users=150), {"hash": SIPHASH}
    full = inverted(columns, table, brief=False)
    assert inverted(reordered(columns), table, brief=False) == full
    assert inverted(columns, table).strategies == {n: s for n, s in full.strategies.items() if s.decides}


@pytest.mark.parametrize("size", [2003, 10_000_019])
def test_complete_journey_gives_its_shift_key(size, shared):
    target = {"trace": str(shared / "data/journey_transactions.parquet"), "user": "household_id"}
    found = inverted({"unused": [0]}, {"columns": "product_id", "hash": shift(size)}, target)
    for strategy in ("frequency", "likelihood"):
        assert found.strategies[strategy].metrics["key_recovered"].value == 1


def crowded(rare, size=64):
    """Twenty values share each of the first 50 rows, and each of the first users reads one of `rare`."""
    rng = np.random.default_rng(0)
    item = rng.integers(20, size=12_000) * size + rng.geometric(0.02, 12_000) % 50
    item[: 20 * len(rare) : 20] = rare
    return {"user": np.arange(600).repeat(20), "item": item}


def with_rare_value(people):
    return inverted(crowded([60] * people), {"hash": MODULO})


@pytest.mark.parametrize(
    ("people", "exposed", "status"), [(4, 4, "fail"), (200, 200, "fail"), (2, 0, "pass")]
)
def test_a_rare_value_with_its_own_row_fails_unless_chance_explains_it(people, exposed, status):
    found = with_rare_value(people)
    assert (found.status, found.metrics["exposed_users"].value) == (status, exposed)
    assert found.metrics["advantage"].high < 0.2


def test_rows_that_two_people_read_count_where_they_are_too_many_for_chance():
    assert inverted(crowded([*range(50, 62)] * 2), {"hash": MODULO}).metrics["exposed_users"].value == 24


@pytest.mark.parametrize(("unread", "exposed"), [([], 1), ([124], 0)])
def test_a_prior_file_shows_whether_one_readers_value_has_its_own_row(unread, exposed):
    columns, table = crowded([60]), {"hash": MODULO, "prior": "prior.parquet"}
    found = inverted(columns, table, files=prior_of(np.array([*columns["item"], *unread]).repeat(20)))
    assert found.metrics["exposed_users"].value == exposed


def test_a_rotating_shift_exposes_a_value_that_the_busiest_period_lacks():
    columns = crowded([60] * 6)
    columns["time"] = np.where(columns["item"] == 60, 8 * DAY, np.arange(12_000)) + 1_700_000_000
    found = inverted(columns, {"hash": shift(64) | {"rotate_days": 7}}, {"time": "time"})
    assert (found.status, found.metrics["exposed_users"].value) == ("fail", 6)


@pytest.mark.parametrize(("people", "status"), [(8, "inconclusive"), (0, "pass")])
def test_people_whom_only_two_hashes_together_name_keep_a_trace_of_rows_from_passing(people, status):
    items = crowded([73] * people, size=110)["item"]
    sizes, shared = {"item": 10, "twin": 11}, {"role": "dynamic", "prior": "prior.parquet", "feature": "item"}
    tables = {name: shared | {"hash": MODULO | {"size": size}} for name, size in sizes.items()}
    columns = {"user": np.arange(600).repeat(20)} | {name: items % size for name, size in sizes.items()}
    found = inverted(columns, {}, {"values": "rows", "tables": tables}, files=prior_of(items))
    assert (found.status, found.metrics["exposed_users"].high or 0) == (status, people)


def test_a_rare_value_that_the_sample_misses_does_not_pass(monkeypatch):
    for name in ("MAX_USERS", "MIN_USERS"):
        monkeypatch.setattr(cohort, name, 150)
    found = with_rare_value(6)
    assert (found.status, found.metrics["exposed_users"].high) == ("inconclusive", 6)


def test_a_rare_value_behind_a_secret_hash_is_exposed_by_its_rarity():
    columns = trace(flat, users=1500)
    columns["item"][:400:20] = 200
    found = inverted(columns, {"hash": SIPHASH})
    assert (found.status, found.metrics["exposed_users"].value) == ("fail", 20)


def test_an_open_table_exposes_those_whose_value_is_rare():
    found = inverted({"user": np.arange(100), "item": np.repeat([0, 1, 2], [60, 33, 7])}, {"role": "static"})
    assert found.metrics["exposed_users"].value == 40


def test_independent_rows_give_no_gain_from_context_without_times():
    columns, table = trace(flat), {"hash": {"scheme": "modulo", "size": 20}, "prior": "prior.parquet"}
    rows = columns | {"item": columns["item"] % 20}
    found = inverted(rows, table, {"values": "rows"}, files=prior_of(columns["item"]))
    assert (found.status, "unseen_gain" in found.facts) == ("pass", False)
