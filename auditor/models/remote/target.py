"""The `model` key of a target whose model runs elsewhere: an endpoint, or a function that calls one."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import Field, model_validator

from auditor.core.records import LocalFile, Record

Predict = Callable[[pd.DataFrame], Any]
"""Takes raw features; returns labels, probabilities or values, one for each row."""

ServingProtocol = Literal["kserve-v2", "kserve-v1", "mlflow"]
URL_ENDINGS: dict[ServingProtocol, str] = {
    "kserve-v2": "/infer",
    "kserve-v1": ":predict",
    "mlflow": "/invocations",
}

Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class RemoteLimits(Record):
    """What an audit may send to a deployed model."""

    max_rows: int = Field(50_000, ge=1)
    """The most rows that one run sends."""
    rows_per_second: int | None = Field(None, ge=1)
    """By default, each request follows as soon as the last is answered."""
    batch_size: int = Field(256, ge=1)
    """The most rows in one request."""
    send_real_rows: bool = False
    """Allows sending holdout and training rows, which membership and attribute inference need."""


class Endpoint(RemoteLimits):
    """A model behind HTTP. Nothing is sent unless `--allow-endpoint` names its host."""

    url: str = Field(repr=False)
    """Where queries are posted."""
    protocol: ServingProtocol | None = None
    """By default, the one whose URLs end as this one does. TensorFlow Serving speaks kserve-v1."""
    token_env: Variable | None = None
    """The environment variable that holds a bearer token."""
    headers_env: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], Variable] = {}
    """Further headers, each with the environment variable that holds its value."""
    ca_bundle: LocalFile | None = None
    """PEM certificates to trust in place of the system's."""
    timeout: float = Field(30, gt=0, le=3600)
    """Seconds for one whole request."""

    @model_validator(mode="after")
    def _no_routing_headers(self) -> Self:
        if {name.lower() for name in self.headers_env} & {"host", "content-length", "transfer-encoding"}:
            raise ValueError("headers_env cannot set Host, Content-Length or Transfer-Encoding")
        return self


class RemoteFunction(RemoteLimits):
    """A prediction function that calls a deployed model, and so gets an endpoint's limits."""

    function: Predict
