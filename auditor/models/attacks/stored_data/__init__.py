"""Stored data: the real rows and people's identifiers that a model's file holds, for anyone to read."""

from auditor.core.kinds import Attack, MetricSpec, Settings
from auditor.core.measurements import Measurement
from auditor.models.model import Model


def measure(model: Model, settings: Settings) -> list[Measurement]:
    """Search the model's own graph. The result says where and how many, and never what."""
    if model.graph is None:
        return [
            Measurement(attack="stored_data", missing="Only an ONNX file can be searched.", applies=False)
        ]
    from auditor.models.attacks.stored_data.search import search_file  # it loads onnx

    label = model.target.label or ""
    parts = (
        model.graph,
        model.predictor.encoder,
        model.statistics.features,
        (model.training, model.holdout),
        label,
    )
    found = settings.cache.call(search_file, *parts)
    # Rows that reach the graph on the wrong scale match nothing in it.
    return [found.model_copy(update={"incomplete": found.incomplete or model.doubt})]


STORED_DATA: Attack[Model] = Attack(
    name="stored_data",
    metrics=(
        MetricSpec("stored_rows", "count", no_leak=0, brief=True),
        MetricSpec("stored_identifiers", "count", no_leak=0, brief=True),
    ),
    run=measure,
)
