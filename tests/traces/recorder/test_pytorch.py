from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.ao import quantization
from torch.nn import functional

from auditor import InputError, record
from auditor.traces.recorder.provenance import read_recording
from tests.traces.recorder.builders import (
    LOOKUPS,
    PASSES,
    Calling,
    Eager,
    Functional,
    drafted,
    ids,
    inputs,
    lacking,
    reads,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::UserWarning", "ignore::FutureWarning"
)


def quantised(config):
    model = Eager()
    model.age.qconfig, model.item.qconfig = quantization.float_qparams_weight_only_qconfig, config
    return quantization.convert(quantization.prepare(model))


def compiled():
    model = torch.compile(Eager(), backend="aot_eager", fullgraph=True)
    model(*inputs(PASSES[0]))
    return model


def exported():
    queries, items = {0: torch.export.Dim.DYNAMIC}, {0: torch.export.Dim.DYNAMIC}
    return torch.export.export(Eager(), inputs(PASSES[0]), dynamic_shapes=(queries, items, queries)).module()


def normalised():
    model = Eager()
    nn.utils.parametrizations.weight_norm(model.item)
    return model


FORMS = {
    "eager": Eager,
    "functional": Functional,
    "compiled": compiled,
    "exported": exported,
    "scripted": lambda: torch.jit.script(Eager()),
    "8 bits": lambda: quantised(quantization.float_qparams_weight_only_qconfig),
    "4 bits": lambda: quantised(quantization.float_qparams_weight_only_qconfig_4bit),
    "normalised": normalised,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("context", [torch.enable_grad, torch.inference_mode])
def test_the_trace_equals_the_lookups_in_every_form(tmp_path, form, context):
    model = FORMS[form]()
    with context(), record(model, tmp_path) as recorder:
        for batch in PASSES:
            recorder.batch(user=range(len(batch["age"])))
            output = model(*inputs(batch))
    assert reads(tmp_path) == LOOKUPS
    assert {name: table.size for name, table in drafted(tmp_path).tables.items()} == {"age": 6, "item": 50}
    torch.testing.assert_close(output, model(*inputs(PASSES[-1])))
    assert lacking(tmp_path) == ()


def serve(folder, model, *passes, **options):
    with record(model, folder, **options) as recorder:
        for rows in passes:
            recorder.batch(user=range(rows.size(0)))
            model(rows)
    return reads(folder)


@pytest.mark.parametrize(
    "lookup",
    [
        lambda table, rows: table[rows],
        lambda table, rows: table.data[rows - 9],
        lambda table, rows: table.index_select(0, rows.flatten()),
        lambda table, rows: table.t()[:, rows],
        lambda table, rows: table.expand(2, 9, 4).gather(1, rows[..., None].expand(2, 3, 4)),
        lambda table, rows: functional.normalize(table * 2).half()[rows],
        lambda table, rows: functional.embedding(rows.view(-1), functional.dropout(table)),
        lambda table, rows: functional.embedding_bag(rows, table),
        lambda table, rows: torch.cond(rows.sum() > 0, lambda r: table[r], lambda r: table[r * 0], (rows,)),
    ],
)
@pytest.mark.parametrize("context", [torch.enable_grad, torch.inference_mode])
def test_every_way_of_indexing_a_parameter(tmp_path, lookup, context):
    model = Calling(lambda model, rows: lookup(model.table, rows), table=nn.Parameter(torch.randn(9, 4)))
    with context():
        assert serve(tmp_path, model, ids([1, 2, 3], [8, 0, 8])) == {"table": [[1, 2, 3], [8, 0, 8]]}


def test_a_subclass_that_hashes_shows_the_hashed_rows(tmp_path):
    class Hashing(nn.Embedding):
        def forward(self, raw_ids):
            return super().forward(raw_ids % 7)

    model = Calling(lambda model, rows: model.item(raw_ids=rows), item=Hashing(7, 2))
    assert serve(tmp_path, model, ids(100, 15)) == {"item": [2, 1]}


def test_flat_ids_take_the_bags_of_the_lookup_that_has_as_many(tmp_path):
    def forward(model, age, items, offsets):
        return model.age(age), model.item(items, offsets, model.weights[items])

    model = Calling(forward, **dict(Eager().named_children()), weights=nn.Parameter(torch.ones(50)))
    with record(model, tmp_path) as recorder:
        for batch in [*PASSES, {"age": [0, 0], "item": [[], [1, 2]]}]:  # the last has as many ids as queries
            recorder.batch(user=range(len(batch["age"])))
            model(*inputs(batch))
    assert reads(tmp_path)["weights"] == reads(tmp_path)["item"] == [*LOOKUPS["item"], [], [1, 2]]


def test_a_table_that_dense_layers_compute(tmp_path):
    model = Calling(lambda model, rows: model.mlp(model.item.weight)[rows], item=nn.Embedding(9, 2))
    model.mlp = nn.Sequential(nn.Linear(2, 2), nn.ReLU())
    assert serve(tmp_path, model, ids(4, 8)) == {"item": [4, 8]}
    assert not any("forward" in vars(module) for module in model.modules())


@pytest.mark.parametrize("layer", [nn.Embedding, nn.EmbeddingBag])
def test_jagged_tensors(tmp_path, layer):
    rows = torch.nested.nested_tensor([ids(1, 2), ids(3), ids(4, 5, 6)], layout=torch.jagged)
    assert serve(tmp_path, nn.Sequential(layer(9, 2)), rows) == {"0": [[1, 2], [3], [4, 5, 6]]}


def test_tied_layers_keep_their_names_and_are_drafted_as_shared(tmp_path):
    def forward(model, rows):
        return model.head(model.seen(rows) + model.shown(rows + 1) + model.shown(rows + 2))

    model = Calling(forward, head=nn.Linear(2, 9), seen=nn.Embedding(9, 2), shown=nn.Embedding(9, 2))
    model.head.weight = model.shown.weight = model.seen.weight
    assert serve(tmp_path, model, ids(1), ids(4)) == {"seen": [1, 4], "shown": [2, 5], "shown-2": [3, 6]}
    assert [table.shares for table in drafted(tmp_path).tables.values()] == [None, "seen", "seen"]


def test_reads_that_do_not_depend_on_the_input_are_no_part_of_the_trace(tmp_path):
    def forward(model, rows):
        vectors = model.item(rows) + model.position(torch.arange(3)) + model.mix[1]
        return vectors[:, model.order]

    layers = {"item": nn.Embedding(9, 2), "position": nn.Embedding(3, 2)}
    model = Calling(forward, **layers, mix=nn.Parameter(torch.ones(2, 2)), order=ids(2, 0, 1))
    assert list(serve(tmp_path, model, ids([1, 2, 3], [4, 5, 6]), ids([3, 2, 1], [0, 0, 0]))) == ["item"]
    assert lacking(tmp_path) == ()


def test_training_steps_and_other_models_add_nothing(tmp_path):
    model, teacher = Eager(), Eager()
    model.item.sparse = True
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    with record(model, tmp_path):
        for batch in PASSES:
            (model(*inputs(batch)) - teacher(*inputs(batch))).square().sum().backward()
            optimiser.step()
    assert reads(tmp_path) == LOOKUPS


def test_a_model_that_runs_in_another_thread(tmp_path):
    model = Functional()
    with record(model, tmp_path), ThreadPoolExecutor(1) as pool:
        for batch in PASSES:
            pool.submit(model, *inputs(batch)).result()
    assert reads(tmp_path) == LOOKUPS


class ThroughNumpy(nn.Embedding):
    def forward(self, rows):
        return torch.from_numpy(self.weight.detach().numpy()[rows.numpy()])


@torch.library.custom_op("auditor_tests::lookup", mutates_args=())
def custom_lookup(table: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    return table[rows]


@pytest.mark.parametrize(
    "lookup",
    [
        lambda hidden, rows: hidden(rows),
        lambda hidden, rows: custom_lookup(hidden.weight, rows),
        lambda hidden, rows: torch.sparse.mm(functional.one_hot(rows, 9).float().to_sparse(), hidden.weight),
        lambda hidden, rows: [hidden.weight[row] for row in rows.tolist()],
        lambda hidden, rows: hidden.weight[rows.repeat(2)],
    ],
)
def test_what_cannot_be_recorded_is_refused_by_name_or_left_out_in_the_open(tmp_path, lookup):
    def forward(model, rows):
        return model.item(rows), lookup(model.hidden, rows)

    model = Calling(forward, item=nn.Embedding(9, 2), hidden=ThroughNumpy(9, 2), idle=nn.Embedding(9, 2))
    with pytest.raises(InputError, match="cannot record 'hidden'"):
        serve(tmp_path / "all", model, ids(1, 2), ids(3, 4))
    assert serve(tmp_path, model, ids(1, 2), tables=["item"]) == {"item": [1, 2]}
    assert lacking(tmp_path)[-2:] == ("hidden", "idle")


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.mark.parametrize(
    ("lookup", "name"),
    [
        (lambda table, rows: table[: int(rows[0])].sum(0) * rows[0], "table"),
        (lambda table, rows: table.t()[:, int(rows[0])] * rows[0], "table"),
        (lambda table, rows: table[2] * rows[0] if rows[0] > 4 else table.sum() * rows, "table"),
        (lambda table, rows: torch.from_numpy((table * 2).detach().numpy()[rows.numpy()]), "table"),
        (lambda table, rows: in_a_thread(lambda: table.data[rows]), "table"),
        (lambda table, rows: functional.one_hot(rows, 9).float() @ table, "activations"),
        (lambda table, rows: (table * rows[0])[rows.repeat(2)], "activations"),
        (lambda table, rows: (table * rows[0])[torch.arange(9) < rows[0]], "activations"),
    ],
)
@pytest.mark.parametrize("context", [torch.enable_grad, torch.inference_mode])
def test_reads_that_no_column_can_show_are_named_in_the_footer(tmp_path, lookup, name, context):
    def forward(model, rows):
        return model.item(rows), lookup(model.table, rows)

    model = Calling(forward, item=nn.Embedding(9, 2), table=nn.Parameter(torch.randn(9, 4)))
    with context():
        assert list(serve(tmp_path, model, ids(3, 2), ids(4, 1), ids(5, 0))) == ["item"]
    assert lacking(tmp_path) == (name,)


class Scoring(nn.Module):
    """Scores every item, and then picks each query's own."""

    def __init__(self):
        super().__init__()
        self.item = nn.Embedding(9, 2)

    def forward(self, rows):
        scores = torch.ones_like(rows).float().expand(-1, 2) @ self.item.weight.t()
        return scores.gather(1, rows), scores[torch.arange(len(rows)), rows[:, 0] // 2]


@pytest.mark.parametrize("form", [nn.Identity(), torch.jit.script])
def test_the_places_read_in_activations_are_recorded(tmp_path, form):
    model, rows = form(Scoring()), ids([8], [3], [5])
    with record(model, tmp_path) as recorder:
        recorder.batch(user=[1, 2])
        model(rows[ids(0, 1)])  # the loader's own indexing is no read of the model's
    assert reads(tmp_path) == {"activations": [8, 3], "activations-2": [4, 1]}
    assert lacking(tmp_path) == ()


def test_prefixes_that_the_trace_explains_and_constant_places_hide_nothing(tmp_path):
    def forward(model, rows):
        vectors = model.item(rows) * model.scale + model.position[: rows.shape[1]] + model.mix[:2].sum(0)
        return vectors[:, torch.tensor([1, 0])]

    tensors = {name: nn.Parameter(torch.ones(9, 2)) for name in ("position", "mix")}
    model = Calling(forward, item=nn.Embedding(9, 2), scale=nn.Parameter(torch.ones(2)), **tensors)
    passes = ids([1, 2, 3], [4, 5, 6]), ids([1, 2]), ids([1, 2, 3, 4])
    assert (list(serve(tmp_path, model, *passes)), lacking(tmp_path)) == (["item"], ())


def test_the_hash_names_the_weights_in_any_wrapper(tmp_path):
    def model_hash(name, model):
        with record(model, tmp_path / name):
            model(*inputs(PASSES[0]))
        return read_recording(tmp_path / name / "events.parquet").model_sha256

    model = Eager()
    first = model_hash("eager", model)
    assert model_hash("compiled", torch.compile(model)) == first
    model.top.bias.data += 1
    assert model_hash("changed", model) != first
