"""The formats of a real audit, which hand-made reports cannot vouch for."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import auditor
from auditor.report import render

pytestmark = pytest.mark.xdist_group("real_audit")
TARGET = """\
kind: trace
trace: events.csv
values: raw
time: time
user: user
sensitive: [region]
tables:
  region: {role: static}
  # The line below is the tenth.
  item:
    role: dynamic
    hash: {scheme: shift, size: 101, key: 42}
"""


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """A report whose inputs are gone."""
    folder, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    users = rng.integers(200, size=3000)
    events = {"user": users, "time": range(3000), "region": users % 2, "item": rng.zipf(1.4, 3000) % 90}
    pd.DataFrame(events).to_csv(folder / "events.csv", index=False)
    (folder / "target.yaml").write_text(TARGET)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        report = auditor.audit("target.yaml", mitigations=False)
    for file in folder.iterdir():
        file.unlink()
    return report


def test_a_sarif_result_points_at_the_line_of_its_table(audited):
    results = json.loads(render(audited, "sarif"))["runs"][0]["results"]
    (result,) = (
        r for r in results if r["ruleId"] == "hash_inversion/advantage" and "“item”" in r["message"]["text"]
    )
    place = result["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "target.yaml"
    assert place["region"] == {"startLine": 10, "startColumn": 3, "endLine": 10, "endColumn": 7}


def test_another_process_renders_the_same_page_from_the_json(audited, tmp_path):
    audited.write(tmp_path, ["json", "html"])
    command = [sys.executable, "-m", "auditor", "render", "report.json", "--format", "html", "--out", "again"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": "7"}, check=True)
    page = (tmp_path / "report.html").read_bytes()
    assert b"data:image/svg+xml" in page
    assert (tmp_path / "again/report.html").read_bytes() == page
