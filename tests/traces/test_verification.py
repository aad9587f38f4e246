import numpy as np
import pytest

from auditor.traces import batches
from auditor.traces.verification.uniformity import bunching
from benchmarks import obliviousness
from benchmarks.obliviousness import LEAVES, PROTECTIONS, ROWS, SOUND, path_oram, paths, remapped_by, workload
from tests.traces.builders import loaded

ORAM = {"role": "dynamic", "protection": "oram", "recorded": "physical"}
SCAN = ORAM | {"protection": "linear_scan"}


def outcome(cells, table=ORAM, events=None, **target):
    events = (events or workload(np.random.default_rng(0))[0]) | {"item": cells}
    columns = {name: column[: len(cells)] for name, column in events.items()}
    with loaded(columns, {"user": "user", "time": "time", "tables": {"item": table}, **target}) as trace:
        found = trace.tables["item"].verification
    return found and ("broken" if found.faults else "undecided" if found.undecided else "verified")


def recorded(protection):
    rng = np.random.default_rng(0)
    return np.array(protection(workload(rng)[1], rng))


@pytest.mark.parametrize("name", PROTECTIONS)
def test_a_sound_protection_passes_without_an_attestation_and_a_broken_one_fails(name):
    assert obliviousness.verdict(name, 0) == ("pass" if name in SOUND else "fail")


FORMS = {
    "leaves": lambda buckets: buckets[:, -1] - LEAVES,
    "buckets from 0, leaf first": lambda buckets: list(buckets[:, ::-1] - 1),
    "read and written back": lambda buckets: list(np.hstack([buckets, buckets])),
    "top levels cached": lambda buckets: list(buckets[:, 3:]),
    "four slots a bucket": lambda buckets: list(
        (buckets[:, :, None] * 4 + np.arange(4) + 996).reshape(2400, -1)
    ),
    "sorted bags of three": lambda buckets: list(np.sort(buckets.reshape(800, -1))),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_recording_a_tree_is_understood(form):
    assert outcome(FORMS[form](recorded(path_oram))) == "verified"
    assert outcome(FORMS[form](recorded(remapped_by(lambda leaf, _rng: leaf)))) == "broken"


SHUFFLED = np.random.default_rng(1).permutation(LEAVES)


@pytest.mark.parametrize(
    "new_leaf",
    [
        lambda leaf, rng: SHUFFLED[leaf],
        lambda leaf, rng: leaf // 64 * 64 + rng.integers(64),
        lambda leaf, rng: rng.integers(LEAVES // 2),
        lambda leaf, rng: 2 * rng.integers(LEAVES // 2),
    ],
    ids=["a fixed permutation", "within its half", "the left half", "even leaves"],
)
def test_a_weak_remapping_is_found(new_leaf):
    assert outcome(list(recorded(remapped_by(new_leaf)))) == "broken"


def test_one_user_who_keeps_a_leaf_is_found_in_any_batch(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_EVENTS", 300)
    rng = np.random.default_rng(0)
    events, leaves = workload(rng)[0], rng.integers(2**16, size=2400)
    assert outcome(leaves) == "verified"
    assert outcome(np.where(events["user"] == np.bincount(events["user"]).argmax(), 7, leaves)) == "broken"


def test_a_path_that_ends_at_the_wanted_block_is_broken():
    rng = np.random.default_rng(0)
    assert (
        outcome([path[: rng.integers(6, 9)] for path in paths(rng.integers(LEAVES, size=2400))]) == "broken"
    )


@pytest.mark.parametrize(
    ("low", "high", "table", "expected"),
    [
        (0, 128, {"size": 256}, "verified"),
        (1, 129, {}, "verified"),
        (2**20, 2**21, {}, "verified"),
        (0, 1000, {"leaves": 1000}, "verified"),
        (1, 128, {}, "undecided"),
        (32, 96, {}, "undecided"),
        (0, 64, {"size": 2048}, "undecided"),
        (0, 64, {"leaves": 128}, "broken"),
        (0, 128, {"leaves": 64}, "broken"),
    ],
)
def test_leaf_numbers_must_reach_the_outer_leaves(low, high, table, expected):
    assert outcome(np.random.default_rng(1).integers(low, high, size=2400), ORAM | table) == expected


def test_a_generator_that_is_stuck_is_broken_once_that_is_no_accident():
    assert (outcome([7] * 2400), outcome([7] * 2)) == ("broken", "undecided")


def test_a_tree_is_not_verified_on_little_evidence():
    sound = list(recorded(path_oram))
    assert outcome(sound[:300]) == outcome(sound, time=None) == outcome(["a", "b"] * 900) == "undecided"


SWEEP = list(range(5))


@pytest.mark.parametrize(
    ("cells", "declared", "undeclared"),
    [
        ([SWEEP] * 90, "verified", "verified"),
        ([SWEEP, SWEEP * 3] * 45, "verified", "verified"),
        ([SWEEP, []] * 45, "verified", None),
        ([["0-399"] * 8] * 90, "verified", None),
        ([SWEEP] * 89 + [SWEEP[:4]], "broken", None),
        ([SWEEP[:2], SWEEP[2:]] * 45, "broken", None),
        (["0-399"] * 89 + ["0-17"], "broken", None),
        ([np.roll(SWEEP, start) for start in range(90)], "undecided", "undecided"),
        ([SWEEP] * 9, "undecided", None),
    ],
)
def test_scans(cells, declared, undeclared):
    assert (outcome(cells, SCAN), outcome(cells, {"role": "dynamic"})) == (declared, undeclared)


def test_a_static_table_is_found_to_be_scanned_only_in_a_fixed_order():
    assert outcome([SWEEP] * 90, {"role": "static"}) == "verified"
    assert outcome([np.roll(SWEEP, start) for start in range(90)], {"role": "static"}) == "undecided"


def test_physical_rows_are_neither_hashed_nor_paged():
    hashed = SCAN | {"row_bytes": 1, "hash": {"scheme": "modulo", "size": 1}}
    assert outcome(np.arange(90) % ROWS, hashed, values="raw", observer={"granularity": "page"}) == "broken"


@pytest.mark.parametrize(
    ("groups", "draws", "size"), [(1, 500, 128), (30, 6, 2), (50, 40, 16), (9, 99, 2**30)]
)
def test_p_values_of_uniform_numbers_are_not_too_small(groups, draws, size):
    rng, group = np.random.default_rng(0), np.arange(groups).repeat(draws)
    p_values = np.array([bunching(group, rng.integers(size, size=len(group)), size) for _ in range(200)])
    assert (p_values < 0.05).mean() <= 0.07
