"""A first target file for an endpoint, from its server's metadata and a table of rows."""

import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from auditor.core.documents import Document, as_scalar
from auditor.core.errors import InputError, Problem
from auditor.core.files import path_from
from auditor.models.draft import DraftedModel, DraftOptions, draft_files
from auditor.models.remote.target import Endpoint
from auditor.models.sources.endpoint.access import safe_url
from auditor.models.sources.endpoint.source import open_endpoint
from auditor.models.sources.protocol import Tensor

ANY_COLUMNS = Tensor("feature", np.dtype(object), (None, None))
"""Stands for the inputs of a server that does not list them, and is sent raw features."""


def draft_endpoint(
    url: str, options: DraftOptions, out: Path, *, token_env: str | None, ca_bundle: Path | None
) -> dict[Path, bytes]:
    """Return the contents of target.yaml and statistics.csv. It asks for metadata, and sends no row."""
    if options.access == "file":
        raise InputError(Problem("--access file is for a model file, and this is an endpoint"))
    endpoint = Document({"url": url, "token_env": token_env, "ca_bundle": ca_bundle}).parse(Endpoint)
    with ExitStack() as resources:
        # A URL on the command line is its own permission.
        source = open_endpoint(endpoint, [safe_url(url).netloc or ""], resources, encoded=False)
    lines = [
        "model:",
        f"  url: {as_scalar(url)}",
        f"  protocol: {source.protocol}",
        f"  token_env: {as_scalar(token_env)}"
        if token_env
        else "  # token_env: SCORING_TOKEN  # holds a bearer token",
        *([f"  ca_bundle: {as_scalar(path_from(out, ca_bundle))}"] if ca_bundle else []),
        f"  max_rows: {endpoint.max_rows}",
        "  # rows_per_second: 500",
        "  send_real_rows: false  # membership and attribute inference need true",
    ]
    if not source.tensors:
        lines.append(
            "# The server did not list its inputs, so each feature of the statistics is sent as it is."
        )
    named = re.search(r"/(?:models|serving-endpoints)/([^/:]+)", source.client.url.path or "")
    name = named[1] if named else "Endpoint"
    return draft_files(DraftedModel(name, lines, source.tensors or [ANY_COLUMNS]), options, out)
