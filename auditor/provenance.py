"""What a report was made from."""

import platform
import sys
from collections.abc import Iterable
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

from auditor.core.files import sha256, shown_path
from auditor.core.kinds import Settings
from auditor.core.report import InputFile, Provenance, Report
from auditor.policy.policy import Policy

LIBRARIES = (
    "privacy-auditor",
    "numpy",
    "scipy",
    "scikit-learn",
    "lightgbm",
    "xgboost" if sys.platform == "darwin" else "xgboost-cpu",
    "torch",
    "onnxruntime",
    "opacus",
    "narwhals",
)


def provenance(
    files: Iterable[Path], policy: Policy, settings: Settings, created: datetime, baseline: Report | None
) -> Provenance:
    """Record the time, seed, library versions, policy and the SHA-256 of each input file."""
    libraries = (*LIBRARIES, "pyspark" if settings.engine == "spark" else "duckdb")
    return Provenance(
        created=created,
        seed=settings.seed,
        engine=settings.engine,
        versions={name: version(name) for name in libraries} | {"python": platform.python_version()},
        inputs=tuple(InputFile(path=shown_path(path), sha256=sha256(path)) for path in dict.fromkeys(files)),
        policy=policy.model_dump(mode="json", exclude_none=True),
        baseline_created=baseline.provenance.created if baseline else None,
    )
