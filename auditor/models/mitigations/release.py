"""The files that `auditor harden` writes: a model, and a target file that is ready to audit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import onnx

from auditor.core.documents import to_yaml
from auditor.core.files import path_from
from auditor.models.data.rows import probe_rows
from auditor.models.mitigations.graphs.limits import with_limit, without_metadata
from auditor.models.model import Model
from auditor.models.sources.decoder import OutputDecoder
from auditor.models.target import ModelOutput, ModelTarget, OutputKind

if TYPE_CHECKING:  # a refit need not wait for torch
    from auditor.models.mitigations.dp_network import PrivateNetwork

TABLES = ("statistics", "holdout", "training")


@dataclass(frozen=True)
class Release:
    """A model to hand over."""

    proto: onnx.ModelProto
    decoder: OutputDecoder
    width: int
    """The number of scores that it gives for each row."""
    target: ModelTarget
    """Describes it, but for the path of its file."""

    @classmethod
    def of_model(cls, model: Model) -> Self:
        """Return the release of a model that has a graph."""
        assert model.graph
        outputs = model.predictor(probe_rows(model.statistics.features, 2)).arrays
        width = outputs[model.decoder.scores].shape[1] if model.decoder.scores else 0
        # A new predictor only numbers its classes, where the old one may have named them.
        keys = {"classes": model.bare.api.classes or None, "exposure": model.exposure}
        return cls(model.graph.stored, model.decoder, width, model.target.model_copy(update=keys))

    @classmethod
    def of_network(cls, network: "PrivateNetwork", model: Model) -> Self:
        """Return the release of a private network, with no key that the training rows may have shaped."""
        classes, output = network.schema.label.categories, network.output
        keys = {"inputs": tuple(network.schema.inputs), "output": output, "classes": classes or None}
        target = model.target.model_copy(
            update=keys | {"exposure": model.exposure, "recipe": None, "inputs_verified": False}
        )
        numbers = tuple(map(str, range(len(classes))))
        decoder = OutputDecoder(kind=output.kind or "value", scores="answer", classes=numbers, stated=output)
        return cls(network.to_onnx(), decoder, len(classes) or 1, target)

    def limited(self, decimals: int | None) -> Self:
        """Return the release with rounded scores, or with the label alone if `decimals` is None."""
        kind: OutputKind = (
            "label" if decimals is None else "probabilities" if self.decoder.classes else "value"
        )
        exposure = {"decimals": decimals} | ({"output": "label"} if decimals is None else {})
        keys = {
            "output": ModelOutput(kind=kind),
            "exposure": self.target.exposure.model_copy(update=exposure),
        }
        proto = with_limit(self.proto, self.decoder, width=self.width, decimals=decimals)
        return replace(self, proto=proto, target=self.target.model_copy(update=keys))

    def files(self, *, name: str, out: Path, comments: Sequence[str]) -> dict[Path, bytes]:
        """Return the model without metadata, and a target file that points to the original's tables."""
        paths = {key: path_from(out, path) for key in TABLES if (path := getattr(self.target, key))}
        keys: dict[str, Any] = {"kind": "model", "name": name, "model": "model.onnx", **paths}
        keys |= self.target.model_dump(mode="json", exclude_defaults=True, exclude=set(keys))
        header = "".join(f"# {' '.join(line.split())}\n" for line in comments)
        return {
            out / "model.onnx": without_metadata(self.proto).SerializeToString(),
            out / "target.yaml": (header + to_yaml(keys)).encode(),
        }
