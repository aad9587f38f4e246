import json

import pyarrow as pa
import pytest

from auditor.traces.hashes import hash_values
from auditor.traces.table_spec import HashSpec
from tests.traces.builders import lines, loaded

SPARK = {"scheme": "murmur3", "variant": "spark"}
GROUPS = {
    "tf_fast": {"scheme": "farmhash"},
    "tf_fast_edges": {"scheme": "farmhash"},
    "tf_strong": {"scheme": "siphash"},
    "tf_strong_edges": {"scheme": "siphash"},
    "farmhash_fingerprint64_raw": {"scheme": "farmhash"},
    "siphash24_raw": {"scheme": "siphash"},
    "keras_farm": {"scheme": "farmhash"},
    "keras_mask": {"scheme": "farmhash"},
    "keras_int": {"scheme": "farmhash"},
    "keras_salt_pair": {"scheme": "siphash"},
    "keras_salt_scalar": {"scheme": "siphash"},
    "keras_int_salt_mask": {"scheme": "siphash"},
    "deepctr_mask_zero": {"scheme": "farmhash", "mask": 0},
    "sklearn_doc": {"scheme": "murmur3"},
    "sklearn_edges": {"scheme": "murmur3", "variant": "sklearn"},
    "spark_featurehasher": SPARK,
    "spark_hashingtf_doc": SPARK,
    "spark_hashingtf_str": SPARK,
    "spark_hashingtf_int": {"scheme": "murmur3", "variant": "spark_int"},
    "spark_hashingtf_bigint": {"scheme": "murmur3", "variant": "spark_long"},
}


@pytest.mark.parametrize("name", GROUPS)
def test_published_vectors(name, shared):
    groups = json.loads((shared / "schemas" / "hash_vectors.json").read_text())["groups"]
    group = next(group for group in groups if group["name"] == name)
    given = group["params"]
    size = given.get("n") or given.get("num_bins") or 2**40 - 87
    fields = {"size": size, "key": given.get("key", given.get("salt")), "mask": given.get("mask_value")}
    rows = hash_values(HashSpec(**fields | GROUPS[name]), pa.array([v["input"] for v in group["vectors"]]))
    assert list(rows) == [vector["output"] % size for vector in group["vectors"]]


def rows_of(cells, table, files=None):
    target = {"values": "raw", "tables": {"item": {"role": "dynamic", **table}}}
    with loaded({"item": cells}, target, files=files) as trace:
        return [row for _, row in lines(trace, trace.dynamic["item"].accesses, "value", "row")]


def test_hex_ids_as_dlrm_hashes_them():
    table = {"parse": "hex", "hash": {"scheme": "modulo", "size": 10**7}}
    assert rows_of(["68fd1e64", "80e26c9b", "ffffffff"], table) == [1418852, 2322587, 4967295]
    assert rows_of(["0x0A", "f" * 16], table) == [10, (2**64 - 1) % 10**7]


def test_a_shift_is_vowpal_wabbits_hash_of_numbers(monkeypatch):
    monkeypatch.setenv("ITEM_KEY", str(2**64 + 15629))
    table = {"hash": {"scheme": "shift", "size": 2**18, "key_env": "ITEM_KEY"}}
    assert rows_of(["007", "12345"], table) == [15636, 27974]
    assert rows_of([-15630, 2**63 - 1], table) == [2**18 - 1, 15628]


def test_a_prefix_gives_sparks_feature_hasher():
    assert rows_of(["bar", "foo"], {"hash": {**SPARK, "size": 2**18, "prefix": "string="}}) == [
        173866,
        257907,
    ]


def test_lookup_with_a_default():
    table = {"hash": {"scheme": "lookup", "file": "map.parquet", "default": 0}}
    assert rows_of([1, 2, 3], table, {"map.parquet": {"value": ["2", "1", "x"], "row": [5, 6, 7]}}) == [
        6,
        5,
        0,
    ]


def test_a_divisor_gives_the_quotient_in_python_and_in_the_engine():
    hashed, values, rows = {"scheme": "modulo", "size": 5, "divisor": 10}, [-1, 9, 10, 73], [4, 0, 1, 2]
    for form in (values, list(map(str, values))):
        assert hash_values(HashSpec(**hashed), pa.array(form)).tolist() == rows
    target = {"values": "raw", "tables": {"item": {"role": "dynamic", "hash": hashed}}}
    with loaded({"item": values}, target) as trace:
        assert lines(trace, trace.dynamic["item"].accesses, "value", "row") == [
            *zip(values, rows, strict=True)
        ]
