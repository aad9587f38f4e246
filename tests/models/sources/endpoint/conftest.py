import time
from types import SimpleNamespace

import pytest

from auditor.models.sources import metering
from auditor.models.sources.endpoint import client
from tests.models.sources.endpoint.servers import Server, running


@pytest.fixture
def server():
    with running(Server()) as started:
        yield started


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that retries would have slept."""
    slept = []
    for module in (client, metering):
        monkeypatch.setattr(module, "time", SimpleNamespace(sleep=slept.append, monotonic=time.monotonic))
    return slept
