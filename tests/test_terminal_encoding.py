"""The command prints in whatever encoding its output has."""

import os
import subprocess
import sys

from tests.models.builders import figures, logistic


def test_a_name_that_the_output_cannot_encode_is_escaped(tmp_path):
    logistic(tmp_path / "m.onnx", scaler=True)
    figures().to_csv(tmp_path / "s.csv")
    (tmp_path / "target.yaml").write_text(
        "{kind: model, name: Zoë, model: m.onnx, statistics: s.csv}", "utf-8"
    )
    command = [sys.executable, "-m", "auditor", "check", tmp_path]
    result = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True)
    assert (result.returncode, result.stdout.splitlines()[0]) == (0, rb"Zo\xeb: valid")
