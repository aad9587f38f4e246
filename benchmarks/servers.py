"""Real model servers on loopback, each run from a Python environment of its own, with telemetry off."""

import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import joblib

START_SECONDS = 300
SAVE_FOR_MLFLOW = """
import joblib, mlflow.sklearn
mlflow.sklearn.save_model(
    joblib.load("model.joblib"), "saved", pyfunc_predict_fn="predict_proba", pip_requirements=[],
    serialization_format="cloudpickle",
)
"""


@contextmanager
def mlserver(environment: Path, estimator: object, folder: Path) -> Iterator[str]:
    """Serve a scikit-learn estimator with MLServer, and yield its URL."""
    joblib.dump(estimator, folder / "model.joblib")
    http, grpc = free_ports(2)
    server = {"host": "127.0.0.1", "http_port": http, "grpc_port": grpc, "metrics_endpoint": None}
    (folder / "settings.json").write_text(json.dumps(server | {"parallel_workers": 0, "debug": False}))
    model = {"name": "credit", "implementation": "mlserver_sklearn.SKLearnModel"}
    model["parameters"] = {"uri": "model.joblib", "version": "v1"}
    (folder / "model-settings.json").write_text(json.dumps(model))
    with serving(environment, ["mlserver", "start", "."], folder, ready="Loaded model"):
        yield f"http://127.0.0.1:{http}/v2/models/credit/infer"


@contextmanager
def mlflow(environment: Path, estimator: object, folder: Path) -> Iterator[str]:
    """Serve a scikit-learn classifier's probabilities with MLflow, and yield its URL."""
    joblib.dump(estimator, folder / "model.joblib")
    subprocess.run(["python", "-c", SAVE_FOR_MLFLOW], cwd=folder, env=variables(environment), check=True)
    (port,) = free_ports(1)
    command = f"mlflow models serve -m saved --env-manager local --host 127.0.0.1 --port {port}"
    with serving(environment, command.split(), folder, ready="Uvicorn running"):
        yield f"http://127.0.0.1:{port}/invocations"


def variables(environment: Path) -> dict[str, str]:
    path = f"{environment.resolve() / 'bin'}{os.pathsep}{os.environ['PATH']}"
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "OTEL_SDK_DISABLED": "true"}
    return os.environ | quiet | {"PATH": path, "PYTHONPATH": "", "PYTHONUNBUFFERED": "1"}


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


@contextmanager
def serving(environment: Path, command: list[str], folder: Path, ready: str) -> Iterator[None]:
    """Run a server until its log says `ready`, and stop it and its children afterwards."""
    log, deadline = folder / "server.log", time.monotonic() + START_SECONDS
    options = {"cwd": folder, "env": variables(environment), "start_new_session": True}
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out, **options) as process:
        try:
            while not (ready in (text := log.read_text()) and "Uvicorn running" in text):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"the server did not start:\n{text}")
                time.sleep(0.2)
            yield
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
