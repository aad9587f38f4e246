"""The target file of a model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import (
    Field,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)
from pydantic_core import core_schema

from auditor.core.context import Context
from auditor.core.records import LocalFile, Record
from auditor.models.recipes.recipe import Recipe
from auditor.models.remote.target import Endpoint, Predict, RemoteFunction, RemoteLimits

OutputKind = Literal["probabilities", "logits", "label", "value"]
Access = Literal["internal", "api", "file"]


class _ValidatedAs:
    """Gives a field the validation and schema of another type, as a function or frame has none."""

    def __init__(self, written: object) -> None:
        self._written = written

    def __get_pydantic_core_schema__(self, _source: object, handler: Any) -> core_schema.CoreSchema:
        schema: core_schema.CoreSchema = handler.generate_schema(self._written)
        return schema


def _frame(value: object, as_file: ValidatorFunctionWrapHandler) -> object:
    return value if isinstance(value, pd.DataFrame) else as_file(value)


def _source(value: object, as_file: ValidatorFunctionWrapHandler, info: ValidationInfo) -> object:
    if isinstance(value, Mapping):
        record = RemoteFunction if callable(value.get("function")) else Endpoint
        return record.model_validate(value, context=info.context)
    if isinstance(value, str) and value.startswith(("http://", "https://")):
        raise ValueError("an endpoint is written as `model: {url: ...}`")
    return value if callable(value) or isinstance(value, RemoteLimits) else as_file(value)


Table = Annotated[LocalFile | pd.DataFrame, _ValidatedAs(Annotated[LocalFile, WrapValidator(_frame)])]
ModelField = Annotated[
    LocalFile | Endpoint | Predict | RemoteFunction,
    _ValidatedAs(Annotated[LocalFile, WrapValidator(_source, json_schema_input_type=LocalFile | Endpoint)]),
]
Name = Annotated[
    str, WrapValidator(lambda value, as_text: as_text(str(value) if type(value) is bool else value))
]
"""A category or class; YAML reads an unquoted `true` as a boolean."""


class BoundaryNoise(Record):
    """Randomised labels near the decision boundary (BDPL: Zheng et al., ESORICS 2019)."""

    epsilon: float = Field(gt=0)
    """The smaller, the nearer to a coin toss the answers in the zone are."""
    zone: float = Field(gt=0, le=1)
    """A query is near the boundary when its two highest probabilities differ by less than this."""


class Exposure(Record):
    """What one client of the deployed API gets."""

    output: Literal["probabilities", "label", "value"] | None = None
    """By default, all that the model gives."""
    decimals: int | None = Field(None, ge=-15, le=15)
    """Probabilities, or a regressor's values, are rounded to this many decimals: -2 is to hundreds."""
    query_limit: int | None = Field(None, ge=1)
    """The most queries that one account may ever make."""
    boundary_noise: BoundaryNoise | None = None

    @model_validator(mode="after")
    def _noise_needs_labels(self) -> Self:
        if self.boundary_noise and self.output != "label":
            raise ValueError("boundary_noise needs 'output: label'; probabilities would give the label away")
        return self


class Input(Record):
    """How one feature reaches the model, where that happens outside the ONNX graph."""

    feature: str
    center: float = 0
    scale: float = Field(1, gt=0)
    """The model gets (value - center) / scale."""
    one_hot: tuple[Name, ...] | None = Field(None, min_length=1)
    """One column for each of these categories; any other category gives zeros."""
    codes: dict[Name, float] | None = Field(None, min_length=1)
    """The number that stands for each category."""
    missing: float | None = None
    """The value, before scaling, that stands in for a missing one."""
    tensor: str | None = None
    """The model's input that takes this feature, where it has several."""

    @model_validator(mode="after")
    def _one_encoding(self) -> Self:
        if self.one_hot and self.codes:
            raise ValueError("give one_hot or codes, not both")
        return self

    @property
    def width(self) -> int:
        """The number of columns that the feature fills."""
        return len(self.one_hot) if self.one_hot else 1


class ModelOutput(Record):
    """What the model returns, where neither its graph nor its behaviour settles that."""

    kind: OutputKind | None = None
    """Raw scores count as logits; `value` is a regressor's."""
    name: str | None = None
    """The output that holds the answer, where there are several."""
    column: int | None = Field(None, ge=0)
    """The one column of that output to audit, counted from 0."""
    threshold: float | None = Field(None, gt=0, lt=1)
    """The probability from which the second of two classes is answered."""


def _recipe_or_estimator(value: object, as_recipe: ValidatorFunctionWrapHandler) -> object:
    if isinstance(value, Recipe):
        return value
    is_estimator = hasattr(value, "get_params") and not isinstance(value, type)
    return Recipe.from_estimator(value) if is_estimator else as_recipe(value)


class ModelTarget(Record):
    """A tabular model behind a prediction API. Paths are relative to the target file."""

    kind: Literal["model"] = "model"
    name: str | None = None
    context: Context = Context()
    model: ModelField
    """An ONNX file or an endpoint."""
    access: Access = "api"
    """Who can reach the model: only the owner's systems, outside clients, or anyone who gets its file."""
    statistics: Table
    """What the public knows of the features."""
    holdout: Table | None = None
    """Real rows that the model was not trained on; they score the attacks."""
    training: Table | None = None
    """Rows that it was trained on; for membership, attribute inference and DP training."""
    label: str | None = None
    """The column of those files that holds the true answer."""
    person: str | None = None
    """The column of those files that says who a row is about, where a person can have several."""
    recipe: Annotated[Recipe, WrapValidator(_recipe_or_estimator)] | None = None
    """How the model was trained. Without it, that is read from the graph or found by imitation."""
    sensitive: tuple[str, ...] = ()
    """Features that attribute inference tries to guess."""
    exposure: Exposure = Exposure()
    inputs: tuple[Input, ...] | None = Field(None, min_length=1)
    """The columns of the model's input, in order."""
    inputs_verified: bool = False
    """The owner has compared the inputs' scaling and order with production's, so they are not checked."""
    output: ModelOutput = ModelOutput()
    classes: tuple[Name, ...] | None = Field(None, min_length=2)
    """The labels that the model's classes stand for, in the model's order."""

    @field_validator("access")
    @classmethod
    def _file_needs_a_file(cls, access: Access, info: ValidationInfo) -> Access:
        if access == "file" and not isinstance(info.data.get("model", Path()), Path):
            raise ValueError("to audit what the file gives away, name that ONNX file as `model`")
        return access
