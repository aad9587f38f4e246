from itertools import product

import pytest
import torch

from auditor import record
from tests.traces.recorder.builders import LOOKUPS, PASSES, drafted, inputs, lacking, reads

torchrec = pytest.importorskip("torchrec")


def features(batch):
    ages, items, _ = inputs(batch)
    lengths = torch.tensor([1] * len(ages) + [len(bag) for bag in batch["item"]])
    return torchrec.KeyedJaggedTensor(["age", "item"], torch.cat([ages, items]), lengths=lengths)


def collection(pooled, form):
    from torchrec.modules import fused_embedding_modules as fused
    from torchrec.quant import embedding_modules as quantised

    config = torchrec.EmbeddingBagConfig if pooled else torchrec.EmbeddingConfig
    sizes = {"age": 6, "item": 50}
    tables = [
        config(num_embeddings=n, embedding_dim=8, name=name, feature_names=[name])
        for name, n in sizes.items()
    ]
    name, cpu = "EmbeddingBagCollection" if pooled else "EmbeddingCollection", torch.device("cpu")
    if form == "fused":
        return getattr(fused, f"Fused{name}")(tables, torch.optim.SGD, {"lr": 0.1}, device=cpu)
    model = getattr(torchrec, name)(tables, device=cpu)
    if form == "plain":
        return model
    observer = torch.ao.quantization.PlaceholderObserver
    model.qconfig = torch.ao.quantization.QConfig(
        observer.with_args(dtype=torch.float), observer.with_args(dtype=torch.qint8)
    )
    return getattr(quantised, name).from_float(model)


@pytest.mark.parametrize(
    ("pooled", "form", "context"),
    [
        *product([True, False], ["plain", "quantised"], [torch.enable_grad, torch.inference_mode]),
        (True, "fused", torch.enable_grad),  # the only fused form that runs without a GPU
    ],
)
def test_the_trace_equals_the_lookups_of_each_collection(tmp_path, pooled, form, context):
    model = collection(pooled, form)
    with context(), record(model, tmp_path) as recorder:
        for batch in PASSES:
            recorder.batch(user=range(len(batch["age"])))
            model(features(batch))
    assert list(reads(tmp_path).values()) == list(LOOKUPS.values())
    assert [table.size for table in drafted(tmp_path).tables.values()] == [6, 50]
    assert lacking(tmp_path) == ()
