from uuid import UUID

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch import nn

from auditor import InputError, audit, record
from auditor.core.kinds import Settings
from auditor.traces.attacks.hash_inversion.attack import measure
from auditor.traces.claims import hash_is_recorded
from auditor.traces.hashes import hash_values
from auditor.traces.load import load
from auditor.traces.table_spec import HashSpec
from sample_targets.recipes.dlrm import bags
from tests.traces.builders import lines
from tests.traces.recorder.builders import drafted, ids, recorded

RAW = np.random.default_rng(0).integers(10**9, size=(40, 3))
FARMHASH = HashSpec(scheme="farmhash", size=101)


@pytest.mark.parametrize(
    ("scheme", "raw", "rows"),
    [
        ("modulo", RAW, RAW % 101),
        ("shift", RAW, (RAW + 4250) % 101),
        ("farmhash", np.char.add("sku", RAW.astype(str)), None),
        ("modulo", RAW.astype(float), RAW % 101),
        ("lookup", RAW, RAW**2 % 101),
    ],
)
def test_the_drafted_hash_gives_the_rows_that_were_read(tmp_path, scheme, raw, rows):
    rows = hash_values(FARMHASH, pa.array(raw.ravel())).reshape(raw.shape) if rows is None else rows
    model = nn.ModuleDict({"item": nn.Embedding(101, 2)})
    with record(model, tmp_path) as recorder:
        recorder.batch(user=range(40), raw={"item": raw})
        model["item"](torch.from_numpy(rows))
    target = drafted(tmp_path)
    assert (target.tables["item"].hash.scheme, target.values, target.ignore) == (scheme, "raw", ("item",))
    with load(target, Settings()) as trace:
        found = lines(trace, trace.dynamic["item"].accesses, "value", "row")
    assert found == sorted(zip(raw.ravel().tolist(), rows.ravel().tolist(), strict=True))
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.glob("*.parquet"))


@pytest.mark.parametrize(
    ("raw", "used"),
    [
        ([b"a", b"b", b"c"], True),
        ([UUID(int=n) for n in range(3)], True),
        ([2**70, 2**70 + 5, 9], True),
        ([np.nan, 4, 5], False),
        ([None, "b", "c"], False),
        (["null", "b", "c"], False),
        (["NA", "4", "5"], False),
        ([" a", "a", "c"], False),
    ],
)
def test_no_read_is_lost_whatever_the_raw_ids_are(tmp_path, raw, used):
    model = nn.ModuleDict({"item": nn.Embedding(9, 2)})
    with record(model, tmp_path) as recorder:
        recorder.batch(user=range(3), time=np.datetime64("2026-01-01T10"), raw={"item": raw})
        model["item"](ids(3, 1, 8))
    with load(drafted(tmp_path), Settings()) as trace:
        assert lines(trace, trace.tables["item"].accesses, "row") == [(1,), (3,), (8,)]
        assert hash_is_recorded(trace, "item") == (used or None)


@pytest.mark.parametrize("rows_of", [np.random.default_rng(1).permutation(100), (np.arange(100) + 7) % 100])
def test_a_drafted_hash_is_attacked_as_known_until_the_user_calls_it_secret(tmp_path, rows_of):
    # The ids are equally common, so only an observer who knows the function can invert it.
    raw = np.random.default_rng(2).integers(200, size=4000)
    model = nn.ModuleDict({"item": nn.Embedding(100, 2)})
    with record(model, tmp_path) as recorder:
        recorder.batch(user=range(4000), raw={"item": raw})
        model["item"](torch.from_numpy(rows_of[raw % 100]))

    with load(drafted(tmp_path), Settings()) as trace:
        (inversion,) = measure(trace, Settings())
    assert inversion.strongest == "known_hash"
    assert inversion.metrics["top1"].value > 0.4  # two ids share each row
    file = tmp_path / "target.yaml"
    file.write_text(file.read_text().replace("public: true", "public: false"))
    (finding,) = (
        f for f in audit(file, only=["hash_inversion"], mitigations=False).targets[0].findings if f.subject
    )
    assert (finding.status, finding.relies_on) == ("pass", ("public",))


def test_tables_of_one_feature_padding_and_ids_without_one_row(tmp_path):
    model = nn.ModuleDict({name: nn.EmbeddingBag(10, 2, padding_idx=9) for name in ("q", "r", "other")})
    raw = [[12, 99], [], [35, 12, 47]]
    with record(model, tmp_path) as recorder:
        recorder.batch(raw={"q": raw, "r": raw, "other": ids(1, 1, 1)}, sensitive={"q": ["a", "b", "a"]})
        model["q"](*bags([[value // 10 for value in bag] for bag in raw]))
        model["r"](*bags([[value % 10 for value in bag] for bag in raw]))
        model["other"](ids([1], [2], [3]))
    assert recorded(tmp_path)["r-raw"] == [[12], [], [35, 12, 47]]
    target = drafted(tmp_path)
    assert target.features() == [("q_table", "r"), ("other",)]
    assert (target.sensitive, target.ignore) == (("q",), ("q_table", "r", "other-raw"))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"raw": {"item": [1]}}, "read 2 rows, but `raw` has 1 ids"),
        ({"raw": {"iten": [1, 2]}}, "`raw` names 'iten'"),
        ({"raw": {"item": torch.ones(2, dtype=torch.bfloat16)}}, "`raw` of 'item' cannot be recorded"),
        ({"sensitive": {"age": [1j, 2j]}}, "`age` cannot be recorded"),
        ({"user": [1, [2, 3]]}, "`user` cannot be recorded"),
        ({"user": torch.tensor([1, 2049], dtype=torch.float16)}, "`user` is float16, which rounds"),
        ({"time": torch.tensor([1.7e9, 1.7e9 + 1])}, "`time` is float32, which rounds"),
    ],
)
def test_ids_and_labels_that_do_not_fit_are_refused(tmp_path, given, cause):
    model = nn.ModuleDict({"item": nn.Embedding(9, 2)})

    def serve():
        with record(model, tmp_path) as recorder:
            recorder.batch(**given)
            model["item"](ids(1, 2))

    with pytest.raises(InputError, match=cause):
        serve()
