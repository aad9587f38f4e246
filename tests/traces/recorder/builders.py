"""One small recommender in many forms, and the lookups that each must show."""

import pyarrow.parquet as pq
import torch
from torch import nn
from torch.nn import functional

from auditor.core.documents import read_document
from auditor.traces.recorder.provenance import read_recording
from auditor.traces.target import TraceTarget

PASSES = [
    {"age": [1, 5, 1], "item": [[7, 8, 7], [], [49]]},
    {"age": [0, 2], "item": [[3], [4, 5]]},
]
LOOKUPS = {name: [cell for batch in PASSES for cell in batch[name]] for name in PASSES[0]}


def recorded(folder):
    return pq.read_table(folder / "events.parquet").to_pydict()


def reads(folder):
    return {name: cells for name, cells in recorded(folder).items() if name not in ("user", "time")}


def lacking(folder):
    recording = read_recording(folder / "events.parquet")
    return *recording.left_out, *recording.unread


def drafted(folder):
    return read_document(folder / "target.yaml").parse(TraceTarget)


def ids(*rows):
    return torch.tensor(rows)


def inputs(batch):
    lengths = ids(*map(len, batch["item"]))
    return (
        ids(*batch["age"]),
        ids(*(row for bag in batch["item"] for row in bag)),
        lengths.cumsum(0) - lengths,
    )


class Eager(nn.Module):
    def __init__(self):
        super().__init__()
        self.age, self.item, self.top = (
            nn.Embedding(6, 8),
            nn.EmbeddingBag(50, 8, mode="sum"),
            nn.Linear(8, 1),
        )

    def forward(self, age, items, offsets):
        return self.top(self.age(age) * self.item(items, offsets))


class Functional(nn.Module):
    def __init__(self):
        super().__init__()
        self.age, self.item = nn.Parameter(torch.randn(6, 8)), nn.Parameter(torch.randn(50, 8))

    def forward(self, age, items, offsets):
        return functional.embedding(age, self.age) * functional.embedding_bag(items, self.item, offsets)


class Calling(nn.Module):
    """A model that holds these attributes, and whose forward pass is `function(model, *inputs)`."""

    def __init__(self, function, **attributes):
        super().__init__()
        self.function = function
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, *inputs):
        return self.function(self, *inputs)
