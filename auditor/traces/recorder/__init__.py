"""Records the embedding lookups of a PyTorch model as a trace that is ready to audit."""

from auditor.traces.recorder.hooks import Recorder, record

__all__ = ["Recorder", "record"]
