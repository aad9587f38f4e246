"""A server's faults end in the right answers, or in an error with their cause and none of its text."""

import itertools
import json
import signal
import subprocess
import sys
import threading
import time
from email.utils import formatdate

import numpy as np
import pytest
from typer.testing import CliRunner

import auditor
from auditor.cli import app
from auditor.models.sources.endpoint import client
from tests.models.builders import answers, figures, people
from tests.models.sources.endpoint.servers import MLFLOW, V2, probabilities

HOLDOUT = people(300, 1)
ECHO = "server-text"
QUICK = {"extends": "default", "attacker": {"queries": 5}}


def echoing(status, **headers):
    return lambda handler: handler.reply({"error": f"{ECHO} {handler.body}"}, status, **headers)


def cut_off(handler):
    handler.close_connection = True
    return handler.reply(b'{"predictions": [', Content_Length=999)


def dripping(handler):
    handler.reply(b"{", Content_Length=999)
    for _ in range(30):
        time.sleep(0.05)
        handler.wfile.write(b" ")
    return True


def target_file(server, folder, path=MLFLOW, **endpoint):
    figures().to_csv(folder / "statistics.csv")
    (folder / "target.yaml").write_text(
        json.dumps(server.target(path, endpoint, statistics="statistics.csv"))
    )
    return [
        "run",
        str(folder),
        "--allow-endpoint",
        server.host,
        "--format",
        "json",
        "--out",
        str(folder / "out"),
    ]


@pytest.mark.parametrize("from_request", [0, 11], ids=["at once", "during an attack"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        *((echoing(status), f"HTTP {status}") for status in (400, 401, 404, 413, 429, 500, 503, 504)),
        (echoing(429, Retry_After=3600), "stays busy"),
        (cut_off, "cut off"),
        (lambda handler: handler.reply(f"<html>{ECHO}".encode()), "not valid JSON"),
        (lambda handler: handler.reply(b"[" * 100_000), "not valid JSON"),
        (lambda handler: handler.reply({ECHO: 1}), "malformed"),
        (lambda handler: handler.reply({"predictions": [[1], [2, 3]]}), "malformed"),
        (lambda handler: handler.reply({"predictions": [ECHO * 20] * len(handler.rows)}), "malformed"),
        (lambda handler: handler.reply({"predictions": [[0.4, 0.6]]}), "1 rows of answers for"),
        (lambda handler: handler.reply(b" " * 2_000_001), "larger than the limit"),
        (lambda _handler: time.sleep(1.5) or True, "timed out"),
        (dripping, "timed out"),
    ],
)
def test_a_lasting_fault_exits_with_2_and_its_cause(
    server, tmp_path, monkeypatch, fault, cause, from_request
):
    monkeypatch.setattr(client, "MAX_REPLY_BYTES", 2_000_000)
    server.fault = lambda handler: len(server.batches) >= from_request and fault(handler)
    timeout = 0.5 if cause == "timed out" else 30
    result = CliRunner().invoke(app, target_file(server, tmp_path, timeout=timeout))
    assert (result.exit_code, len(server.batches)) == (2, from_request)
    assert cause in result.output
    assert "target.yaml:1" in result.output
    assert ECHO not in result.output
    assert not (tmp_path / "out").exists()


def test_a_server_that_is_down(server):
    server.shutdown()
    server.socket.close()
    with pytest.raises(auditor.InputError, match="cannot connect"):
        server.loaded()


@pytest.mark.parametrize("fault", [echoing(429), echoing(503), echoing(500), cut_off])
def test_a_passing_fault_changes_no_answer(server, fault):
    turns = itertools.cycle([True, True, False])
    server.fault = lambda handler: next(turns) and fault(handler)
    assert np.allclose(answers(server.loaded(), HOLDOUT).probabilities, probabilities(HOLDOUT))


def test_backoff_grows_and_honours_retry_after(server, waits):
    later = formatdate(time.time() + 100, usegmt=True)
    faults = [
        echoing(429),
        echoing(503, Retry_After="soon"),
        echoing(429, Retry_After=7),
        echoing(503, Retry_After=later),
    ]
    server.fault = lambda handler: faults and faults.pop(0)(handler)
    server.loaded()
    assert waits == [0.5, 1, 7, pytest.approx(95, abs=5)]


def test_batches_shrink_until_they_fit(server):
    server.fault = lambda handler: len(handler.rows) > 50 and handler.reply({}, 413)
    model = server.loaded()
    assert np.allclose(answers(model, HOLDOUT).probabilities, probabilities(HOLDOUT))
    assert model.remote.facts["rows_sent"] == len(server.rows)


def test_a_query_that_the_server_finds_out_of_range_is_answered_at_the_bound(server):
    server.fault = lambda handler: (handler.rows.age < 0).any() and echoing(422)(handler)
    given = answers(server.loaded(), HOLDOUT[:1].assign(age=-5)).probabilities
    assert np.allclose(given, probabilities(HOLDOUT[:1].assign(age=figures().age["min"])))


def test_an_error_on_real_rows_quotes_none(server):
    person = HOLDOUT.income[7]
    server.fault = lambda handler: person in set(handler.rows.income) and echoing(400)(handler)
    with pytest.raises(auditor.InputError, match="HTTP 400 for some of these rows") as caught:
        server.loaded(endpoint={"send_real_rows": True}, holdout=HOLDOUT[:100])
    assert str(int(person)) not in str(caught.value)


@pytest.mark.parametrize("path", [V2, MLFLOW], ids=["by its version", "by its answers"])
def test_a_model_that_is_replaced_during_the_run(server, path):
    def replace(_handler):
        if len(server.batches) == 11 and path == V2:
            server.version = "v8"
        elif len(server.batches) == 11:
            server.model = lambda rows: probabilities(rows.assign(age=rows.age + 1))

    server.fault = replace
    with pytest.raises(auditor.InputError, match="replaced during the audit"):
        auditor.audit(server.target(path), QUICK, mitigations=False, allow_endpoints=[server.host])


def test_an_interrupt_ends_the_run_at_once_and_writes_nothing(server, tmp_path):
    asked, released = threading.Event(), threading.Event()
    server.fault = lambda _handler: asked.set() or released.wait(60)
    command = [sys.executable, "-m", "auditor", *target_file(server, tmp_path)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert asked.wait(120)
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=20)[1]
    released.set()
    assert (process.returncode, "Traceback" in errors, len(server.requests)) == (130, False, 1)
    assert not (tmp_path / "out").exists()
