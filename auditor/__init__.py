"""Test your own tabular models and embedding access traces for privacy leaks."""

import os

# onnxruntime reads this once, on import, and reports to its maker otherwise.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from importlib import import_module
from typing import TYPE_CHECKING, Any

from auditor.audit import audit, check
from auditor.core.errors import InputError
from auditor.core.report import Cover
from auditor.policy.policy import Policy
from auditor.report.stored import Report, read_report

if TYPE_CHECKING:
    from auditor.models.target import ModelTarget
    from auditor.traces.protect.dhe import DeepHashEmbedding
    from auditor.traces.protect.model import protect
    from auditor.traces.recorder.session import record
    from auditor.traces.target import TraceTarget

__all__ = [
    "Cover",
    "DeepHashEmbedding",
    "InputError",
    "ModelTarget",
    "Policy",
    "Report",
    "TraceTarget",
    "audit",
    "check",
    "protect",
    "read_report",
    "record",
]

# These need pandas or torch, which `auditor --help` must not wait for.
_LAZY = {
    "ModelTarget": "models.target",
    "TraceTarget": "traces.target",
    "record": "traces.recorder.session",
    "protect": "traces.protect.model",
    "DeepHashEmbedding": "traces.protect.dhe",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'auditor' has no attribute '{name}'")
    return getattr(import_module(f"auditor.{_LAZY[name]}"), name)
