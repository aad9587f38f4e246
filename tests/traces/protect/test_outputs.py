import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from auditor import DeepHashEmbedding, InputError, protect
from auditor.traces.protect import scan
from auditor.traces.protect.layer import ObliviousEmbedding
from tests.traces.recorder.builders import Calling, Eager, ids, inputs

SIZES = st.sampled_from([1, 2, 7, 64, 129, 1000, 8192, 8193, 20_000])


def assert_same(original, protected, *arguments):
    """Outputs and gradients agree within 1e-5. Torch's `max_norm` rewrites the weights, so it gets a copy."""
    original = copy.deepcopy(original)
    expected, found = original(*arguments), protected(*arguments)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)
    if expected.numel() and original.max_norm is None:
        (expected.sum() + found.sum()).backward()
        torch.testing.assert_close(protected.weight.grad, original.weight.grad, atol=1e-5, rtol=1e-5)


@settings(max_examples=60)
@given(
    SIZES,
    st.integers(1, 9),
    st.lists(st.integers(0, 4), max_size=3),
    st.booleans(),
    st.sampled_from([None, 0.5]),
    st.integers(0, 99),
)
def test_an_embedding_gives_the_same_outputs(rows, width, shape, padded, max_norm, seed):
    torch.manual_seed(seed)
    layer = nn.Embedding.from_pretrained(
        torch.randn(rows, width), False, rows // 2 if padded else None, max_norm
    )
    assert_same(layer, protect(layer), torch.randint(rows, shape, dtype=[torch.int32, torch.int64][seed % 2]))


@settings(max_examples=300)
@given(
    rows=SIZES,
    lengths=st.lists(st.integers(0, 9), min_size=1, max_size=7),
    mode=st.sampled_from(["sum", "weighted", "mean", "max"]),
    layout=st.sampled_from(["offsets", "last offset", "grid", "jagged"]),
    padded=st.booleans(),
    spare=st.sampled_from([None, 0, 3]),
    max_norm=st.sampled_from([None, None, 0.5]),
    seed=st.integers(0, 99),
)
def test_a_bag_gives_the_same_outputs(rows, lengths, mode, layout, padded, spare, max_norm, seed):
    torch.manual_seed(seed)
    lengths = ids(*([max(*lengths, 1)] * len(lengths) if layout == "grid" else lengths))
    bounds, items = torch.cat([ids(0), lengths.cumsum(0)]), torch.randint(rows, [int(lengths.sum())])
    weights = torch.randn(len(items)) if mode == "weighted" else None
    layer = nn.EmbeddingBag(
        rows,
        1 + seed % 5,
        max_norm,
        mode=mode.replace("weighted", "sum"),
        include_last_offset=layout == "last offset",
        padding_idx=int(items[0]) if padded and len(items) else None,
    )
    shaped = {
        "grid": lambda flat: flat.reshape(len(lengths), -1),
        "jagged": lambda flat: torch.nested.nested_tensor_from_jagged(flat, bounds),
    }.get(layout, lambda flat: flat)
    offsets = {"offsets": bounds[:-1], "last offset": bounds}.get(layout)
    protected = protect(layer, pad_to=None if spare is None else max(int(lengths.max()), 1) + spare)
    assert_same(layer, protected, shaped(items), offsets, None if weights is None else shaped(weights))


def test_a_large_batch_is_taken_in_groups(monkeypatch):
    monkeypatch.setattr(scan, "GROUP", 2)
    model, lengths = Eager(), [0, 0, 4, 4, 4, 1, 0, 3, 2, 4, 0]
    batch = inputs({"age": [1] * 11, "item": [list(range(at, at + n)) for at, n in enumerate(lengths)]})
    torch.testing.assert_close(protect(model, pad_to=4)(*batch), model(*batch))


class Operators(TorchDispatchMode):
    """Logs each operator with the shapes of its tensors."""

    def __init__(self):
        super().__init__()
        self.log = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.log.append((str(func), [getattr(argument, "shape", None) for argument in args]))
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("dhe", [[], ["item"]])
def test_the_operators_are_the_same_for_any_ids_and_none_indexes(mode, dhe):
    model = protect(
        nn.ModuleDict({"item": nn.EmbeddingBag(9000, 4, mode=mode, padding_idx=0)}), pad_to=4, dhe=dhe
    )
    logs = []
    for arguments in [(ids(0, 0, 0, 0), ids(0, 4)), (ids(8999, 5, 70, 3), ids(0, 1))]:
        with Operators() as operators:
            model["item"](*arguments)
        logs.append(operators.log)
    assert logs[0] == logs[1]
    indexing = (
        "index",
        "gather",
        "scatter",
        "embedding",
        "take",
        "nonzero",
        "masked_select",
        "one_hot",
        "sort",
    )
    assert not [name for name, _ in logs[0] if any(word in name for word in indexing)]


def test_the_copy_keeps_ties_and_checkpoints_and_leaves_the_original():
    model = Calling(
        None, a=nn.Embedding(9, 2), b=nn.Embedding(9, 2), head=nn.Linear(2, 9), kept=nn.Embedding(3, 2)
    )
    model.head.weight = model.b.weight = model.a.weight
    protected = protect(model, tables=["a", "b"])
    assert [type(layer) for layer in (protected.a, protected.kept, model.a)] == [
        ObliviousEmbedding,
        nn.Embedding,
        nn.Embedding,
    ]
    assert protected.a.weight is protected.b.weight is protected.head.weight is not model.a.weight
    assert protected.state_dict().keys() == model.state_dict().keys()


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((ids(6), ids(1), ids(0)), "outside the table"),
        ((ids(0), ids(-1), ids(0)), "outside the table"),
        ((ids(0), ids(1, 2, 3), ids(0)), "more than pad_to=2"),
        ((ids(0, 0), ids(1), ids(0, 2)), "offsets must not"),
    ],
)
def test_invalid_input_raises_instead_of_giving_another_answer(arguments, error):
    with pytest.raises((IndexError, ValueError), match=error):
        protect(Eager(), pad_to=2)(*arguments)


def test_what_cannot_be_protected_is_refused_by_name():
    class Hashing(nn.Embedding):
        def forward(self, raw):
            return super().forward(raw % 7)

    broken = nn.Embedding.from_pretrained(torch.tensor([[torch.nan]]))
    model = nn.ModuleDict({"a": Hashing(7, 2), "b": torch.ao.nn.quantized.Embedding(7, 2), "c": broken})
    with pytest.raises(InputError, match=r"'a' has a `forward`.*\n'b' is quantised.*\n'c' holds NaN"):
        protect(model)
    with pytest.raises(InputError, match="no embedding layer is named 'iten'; did you mean 'item'"):
        protect(Eager(), dhe=["iten"])


def test_deep_hash_embedding_learns_a_vector_for_each_id():
    torch.manual_seed(0)
    layer, wanted = DeepHashEmbedding(4, hashes=128, hidden=[64]), torch.randn(50, 4)
    rows = torch.cat([torch.arange(25), torch.arange(25) * 2**40 + 2**59])
    optimiser = torch.optim.Adam(layer.parameters(), lr=0.01)
    for _ in range(100):
        optimiser.zero_grad()
        (loss := (layer(rows) - wanted).square().mean()).backward()
        optimiser.step()
    assert loss < 0.01
