import os
from pathlib import Path

import pytest
from hypothesis import settings

import auditor  # noqa: F401  turns onnxruntime's telemetry off before any test imports it

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data: data/, onnx/ and schemas/."""
    folder = os.environ.get("AUDITOR_TEST_DATA")
    if not folder:
        pytest.skip("AUDITOR_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture
def few_shadows(monkeypatch):
    """For tests of what surrounds the attacks, which need not wait for their full strength."""
    monkeypatch.setattr("auditor.models.attacks.reference_models.SHADOWS", 6)
