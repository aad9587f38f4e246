import numpy as np
import pytest

from auditor.traces.mitigations.hashing import KEY_ROTATION, KEYED_HASHING
from tests.traces.builders import lines, loaded

COLUMNS = {"user": range(200), "time": 1_700_000_000 + np.arange(200) * 12_000, "item": [*range(100)] * 2}
FINDING = ("hash_inversion", "item")
SHIFT = {"scheme": "shift", "size": 101, "key": 424242}


def target_with(table, **fields):
    return {"user": "user", "time": "time", "tables": {"item": {"role": "dynamic", **table}}, **fields}


@pytest.mark.parametrize(
    ("target", "size"),
    [
        (target_with({}), 1000),
        (target_with({"size": 4096}), 4096),
        (target_with({"hash": SHIFT}, values="raw"), 101),
        (target_with({"hash": SHIFT | {"public": True}}, values="raw"), 101),
    ],
)
def test_the_printed_lines_give_the_measured_hash_under_the_users_own_key(
    offers, following, monkeypatch, target, size
):
    with loaded(COLUMNS, target) as trace:
        (candidate,) = offers(KEYED_HASHING, trace, FINDING)
        hashed = candidate.apply(trace).dynamic["item"]
        rows = lines(trace, hashed.vocabulary, "value", "row")
    assert (hashed.spec.hash.scheme, hashed.spec.hash.size) == ("siphash", size)
    assert candidate.lines["tables"]["item"]["hash"].get("key") is None
    monkeypatch.setenv("ITEM_HASH_KEY", str(list(hashed.spec.hash.secret())))
    with loaded(COLUMNS, following(target, candidate)) as trace:
        assert lines(trace, trace.dynamic["item"].vocabulary, "value", "row") == rows


@pytest.mark.parametrize("public", [True, False])
def test_a_lookup_is_offered_a_key_only_if_it_is_public(offers, following, monkeypatch, tmp_path, public):
    file = tmp_path / "map.csv"
    file.write_text("value,row\n" + "".join(f"{value},{value * 7 % 60}\n" for value in range(100)))
    target = target_with({"hash": {"scheme": "lookup", "file": str(file), "public": public}}, values="raw")
    with loaded(COLUMNS, target) as trace:
        candidates = offers(KEYED_HASHING, trace, FINDING)
        hashed = [candidate.apply(trace).dynamic["item"] for candidate in candidates]
    assert [(table.spec.hash.size, table.lookup) for table in hashed] == ([(60, None)] if public else [])
    monkeypatch.setenv("ITEM_HASH_KEY", "1")
    for candidate in candidates:
        with loaded(COLUMNS, following(target, candidate)) as trace:
            assert trace.dynamic["item"].spec.hash.keyed


@pytest.mark.parametrize(("values", "in_a_plan"), [(3, False), (100, True)])
def test_no_plan_rests_on_a_keyed_hash_of_few_values(offers, values, in_a_plan):
    with loaded(COLUMNS | {"item": np.arange(200) % values}, target_with({})) as trace:
        (candidate,) = offers(KEYED_HASHING, trace, FINDING)
    assert candidate.reference != in_a_plan


def test_rotation_follows_keyed_hashing_and_keeps_its_key(offers):
    with loaded(COLUMNS, target_with({})) as trace:
        keyed = offers(KEYED_HASHING, trace, FINDING)[0].apply(trace)
        assert offers(KEYED_HASHING, keyed, FINDING) == []
        (candidate,) = offers(KEY_ROTATION, keyed, FINDING)
        assert candidate.lines == {"tables": {"item": {"hash": {"rotate_days": 7}}}}
        assert candidate.reference
        assert candidate.apply(keyed).dynamic["item"].periods == 4


def test_what_cannot_be_measured_says_what_would_help():
    with loaded(COLUMNS, target_with({"hash": SHIFT}, values="rows", time=None)) as trace:
        assert "raw values" in KEYED_HASHING.unmeasurable(trace)
        assert "`time`" in KEY_ROTATION.unmeasurable(trace)
