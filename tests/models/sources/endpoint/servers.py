"""A small model server on loopback that speaks each protocol, and misbehaves on request."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
from scipy.special import expit

from auditor.core.kinds import Settings
from auditor.models.load import load
from auditor.models.target import ModelTarget
from tests.models.builders import CENTER, NUMBERS, SCALE, WEIGHTS, figures

V2, V1, MLFLOW = "/v2/models/credit/infer", "/v1/models/credit:predict", "/invocations"
CLASSES = np.array(["no", "yes"])


def probabilities(frame):
    yes = expit((frame[NUMBERS].to_numpy(float) - CENTER) / SCALE @ WEIGHTS)
    return np.column_stack([1 - yes, yes])


def read_rows(body):
    """The rows of a request in any layout. Unnamed columns are the three numbers."""
    if "dataframe_split" in body:
        return pd.DataFrame(**body["dataframe_split"])
    if "instances" in body:
        return pd.DataFrame(body["instances"]).rename(columns=dict(enumerate(NUMBERS)))
    first = body["inputs"][0]
    if isinstance(first, list):
        return pd.DataFrame(body["inputs"], columns=NUMBERS)
    if len(body["inputs"]) == 1:
        return pd.DataFrame(np.reshape(first["data"], first["shape"]), columns=NUMBERS)
    return pd.DataFrame({each["name"]: each["data"] for each in body["inputs"]})


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # the client may have given up
            super().handle()

    def do_GET(self):
        self.server.requests.append(self.headers)
        found = self.server.metadata.get(self.path)
        self.reply(found or {"error": "no such route"}, 200 if found else 404)

    def do_POST(self):
        server = self.server
        server.requests.append(self.headers)
        self.body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.rows = read_rows(self.body)
        if not server.fault(self):
            server.batches.append(self.rows)
            self.reply(self.answer())

    def answer(self):
        scores = self.server.model(self.rows)
        labels = CLASSES[scores.argmax(axis=1)].tolist()
        if not self.path.startswith(V2):
            return {"predictions": self.server.predictions(scores, labels, self.body)}
        outputs = {
            "predict": {"datatype": "BYTES", "shape": [len(labels), 1], "data": labels},
            "predict_proba": {"datatype": "FP64", "shape": scores.shape, "data": scores.ravel().tolist()},
        }
        asked = [each["name"] for each in self.body.get("outputs", [{"name": "predict"}])]
        given = [outputs[name] | {"name": name} for name in asked if name in self.server.outputs]
        return {"model_version": self.server.version, "outputs": given}

    def reply(self, content, status=200, **headers):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in ({"Content_Length": len(data)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data)
        return True

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """`fault(handler)` may answer a request itself, and then returns True."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.host, self.scheme = f"127.0.0.1:{self.server_port}", "http"
        self.requests, self.batches, self.metadata = [], [], {}
        self.model, self.version, self.outputs = probabilities, "v7", {"predict", "predict_proba"}
        self.predictions = lambda scores, _labels, _body: scores.tolist()
        self.fault = lambda _handler: False

    @property
    def rows(self):
        return pd.concat(self.batches)

    def target(self, path=V2, endpoint=None, **keys):
        model = {"url": f"{self.scheme}://{self.host}{path}"} | (endpoint or {})
        return {"kind": "model", "model": model, "statistics": figures()} | keys

    def loaded(self, path=V2, endpoint=None, **keys):
        target = ModelTarget(**self.target(path, endpoint, **keys))
        with load(target, Settings(allow_endpoints=frozenset([self.host]))) as model:
            return model


@contextmanager
def running(server):
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
