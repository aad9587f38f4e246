"""Hash inversion with several tables: those of one feature, and others as clues."""

import numpy as np
import pytest

from auditor.traces.attacks.hash_inversion import HASH_INVERSION
from benchmarks.inference_traces import OPEN, ORAM, STATIC, hashed, on_item
from tests.traces.attacks.inference import advantage, findings, shoppers

USER = np.arange(500).repeat(20)
ITEM = np.random.default_rng(0).integers(400, size=len(USER))


def inverted(columns, tables, *, values="raw", **options):
    return findings(HASH_INVERSION, columns, {"tables": tables, "values": values}, **options)


@pytest.mark.parametrize("as_lists", [False, True])
def test_a_double_hash_names_every_value(as_lists):
    columns = (
        {"user": USER[::5], "item": ITEM.reshape(-1, 5).tolist()}
        if as_lists
        else {"user": USER, "item": ITEM}
    )
    found = inverted(columns, {"a": on_item(hashed("modulo", 21)), "b": on_item(hashed("modulo", 23))})
    for finding in found.values():
        assert (finding.status, advantage(finding, "joint")) == ("fail", 1)
        assert advantage(finding, "known_hash") < 0.07


@pytest.mark.parametrize("other", [ORAM, OPEN | {"drop": True}])
def test_a_hidden_half_of_a_double_hash_does_not_help(other):
    tables = {"a": on_item(hashed("modulo", 21)), "b": on_item(hashed("modulo", 23)) | other}
    found = inverted({"user": USER, "item": ITEM}, tables)
    assert (found["a"].status, found["a"].basis) == ("pass", "measured")
    assert (advantage(found["b"]), found["b"].basis) == (0, "by_construction")


def test_two_secret_halves_fall_to_cooccurrence_together():
    tables = {"a": on_item(hashed("siphash", 17)), "b": on_item(hashed("siphash", 19))}
    found = inverted(shoppers(), tables)["a"]
    assert (found.status, found.strongest, found.facts["together_with"]) == ("fail", "joint", "“b”")
    assert advantage(found, "cooccurrence") < 0.2


@pytest.mark.parametrize(("scheme", "status"), [("modulo", "fail"), ("siphash", "inconclusive")])
def test_rows_of_one_feature_are_inverted_together_on_the_prior(scheme, status):
    values, counts = np.unique(ITEM, return_counts=True)
    feature = {"feature": "item", "prior": "prior.parquet"}
    tables = {
        name: OPEN | {"hash": {"scheme": scheme, "size": n}} | feature for name, n in (("a", 21), ("b", 23))
    }
    columns, files = (
        {"user": USER, "a": ITEM % 21, "b": ITEM % 23},
        {"prior.parquet": {"value": values, "count": counts}},
    )
    found = inverted(columns, tables, values="rows", files=files)["a"]
    assert found.status == status
    assert found.strategies["joint"].metrics["top1"].estimate


def test_a_static_table_is_a_clue_to_another():
    postcode = np.random.default_rng(0).integers(200, size=3000)
    columns = {"user": np.arange(3000), "postcode": postcode, "region": postcode // 20}
    tables = {"postcode": hashed("modulo", 20) | STATIC}
    assert inverted(columns, tables)["postcode"].status == "pass"
    found = inverted(columns, tables | {"region": STATIC})["postcode"]
    assert (found.strongest, found.facts["clues"]) == ("context", "“region”")
    assert advantage(found) > 0.95


def test_the_last_of_many_tables_helps_too():
    rng = np.random.default_rng(0)
    postcode, noise = rng.integers(200, size=3000), {f"n{n}": rng.integers(2, size=3000) for n in range(41)}
    columns = {**noise, "postcode": postcode, "region": postcode // 20}
    tables = dict.fromkeys(columns, OPEN) | {"postcode": hashed("modulo", 20)}
    assert advantage(inverted(columns, tables)["postcode"]) > 0.95


@pytest.mark.parametrize(
    ("scheme", "size", "status"), [("modulo", 20, "inconclusive"), ("siphash", 5000, "fail")]
)
def test_a_table_of_rows_does_not_pass_beside_an_open_table_that_gives_it_away(scheme, size, status):
    item = np.random.default_rng(0).integers(200, size=30_000)
    spec = {"hash": {"scheme": scheme, "size": size}, "prior": "prior.parquet"}
    columns = {"item": item % size, "other": item // 2}
    files = {"prior.parquet": {"value": np.arange(200), "count": np.bincount(item)}}
    for other, expected in ((ORAM, "pass"), (OPEN, status)):
        found = inverted(columns, {"item": OPEN | spec, "other": other}, values="rows", files=files)
        assert found["item"].status == expected


def test_one_inverted_secret_hash_opens_another():
    """Items are equally popular. Each has its own mix of prices, whose ranks give them away."""
    rng = np.random.default_rng(0)
    item, appeal = rng.integers(60, size=30_000), 0.75 ** np.arange(12)
    prices = np.array([rng.choice(12, 4, p=appeal / appeal.sum()) for _ in range(60)])
    columns = {
        "user": np.arange(30_000) % 500,
        "item": item,
        "price": prices[item, rng.integers(4, size=30_000)],
    }
    tables = {"item": hashed("siphash", 5000)}
    assert inverted(columns, tables)["item"].status == "pass"
    found = inverted(columns, tables | {"price": hashed("siphash", 1000)})["item"]
    assert (found.status, found.facts["matched_with"]) == ("fail", "“price”")


def test_a_scanned_table_has_nothing_to_invert():
    found = inverted({"user": np.arange(200), "age": [[*range(6)]] * 200}, {"age": OPEN})["age"]
    assert (found.status, advantage(found), found.basis) == ("pass", 0, "verified")


def test_the_column_that_a_read_is_from_is_no_leak_of_the_rows():
    """Each of ten columns is nearly constant, which even an observer of an ORAM could guess."""
    rng = np.random.default_rng(0)
    columns = {f"c{n}": 100 * n + (rng.random(2000) < 0.1) * rng.integers(100, size=2000) for n in range(10)}
    found = inverted(columns, {"fused": hashed("modulo", 2) | {"columns": list(columns)}})["fused"]
    assert found.status == "pass"
    assert found.baseline["top1"].value == pytest.approx(0.9, abs=0.02)
