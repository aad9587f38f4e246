"""What the command does to the world, seen from outside its process."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SAMPLES = Path(__file__).parents[1] / "sample_targets"
AUDITOR = [sys.executable, "-B", "-m", "auditor"]
ALL_FORMATS = "html,pdf,json,sarif,junit,md"
KEYS = (918273645546372, 564738291019283)


@pytest.fixture
def sandbox(tmp_path):
    """Arguments for a process with a temporary folder of its own, and the product's own defaults."""
    (tmp_path / "tmp").mkdir()
    inherited = {k: v for k, v in os.environ.items() if k not in ("ORT_DISABLE_TELEMETRY", "AUDITOR_DEBUG")}
    return {"cwd": tmp_path, "env": inherited | {"TMPDIR": str(tmp_path / "tmp"), "ITEM_KEY": str(KEYS[1])}}


@pytest.fixture
def trace(tmp_path):
    """Its user ids, keys and one rare profile are long enough not to occur by chance."""
    rng = np.random.default_rng(0)
    users = [f"u{hashlib.md5(bytes([n])).hexdigest()[:12]}" for n in range(200)]
    who = rng.integers(200, size=4000)
    events = {
        "user": np.array(users)[who],
        "time": 1_700_000_000 + rng.integers(10**6, size=4000),
        "town": np.where(who == 0, "Lonelyville", np.where(who % 2, "north", "south")),
        "item": rng.zipf(1.3, 4000) % 300,
        "brand": rng.zipf(1.3, 4000) % 40,
    }
    pd.DataFrame(events).to_csv(tmp_path / "events.csv", index=False)
    tables = {
        "town": {"role": "static"},
        "item": {"role": "dynamic", "hash": {"scheme": "siphash", "size": 999, "key_env": "ITEM_KEY"}},
        "brand": {"role": "dynamic", "hash": {"scheme": "shift", "size": 10**6 + 3, "key": KEYS[0]}},
    }
    keys = {"kind": "trace", "trace": "events.csv", "values": "raw", "user": "user", "time": "time"}
    (tmp_path / "target.yaml").write_text(json.dumps(keys | {"sensitive": ["town"], "tables": tables}))
    return [*users, "Lonelyville", *map(str, KEYS), str(KEYS[0] % (10**6 + 3))]


def imported(*arguments, sandbox):
    command = [sys.executable, "-X", "importtime", *AUDITOR[1:], *arguments]
    log = subprocess.run(command, capture_output=True, text=True, **sandbox).stderr
    return set(re.findall(r"\| +(\w+)$", log, re.MULTILINE))


def test_help_loads_no_heavy_library(sandbox):
    loaded = imported("--help", sandbox=sandbox)
    assert "typer" in loaded
    assert not loaded & {
        "numpy",
        "pandas",
        "torch",
        "sklearn",
        "duckdb",
        "onnxruntime",
        "matplotlib",
        "weasyprint",
    }


def test_a_json_audit_of_a_trace_loads_neither_torch_nor_the_renderers(sandbox, trace):
    loaded = imported("run", "target.yaml", "--format", "json", sandbox=sandbox)
    assert "duckdb" in loaded
    assert not loaded & {"torch", "onnx", "onnxruntime", "matplotlib", "weasyprint"}


def test_no_output_holds_a_key_a_user_or_a_small_buckets_value(sandbox, trace, tmp_path):
    command = [*AUDITOR, "run", "target.yaml", "--format", ALL_FORMATS.replace("pdf,", "")]
    done = subprocess.run(command, capture_output=True, text=True, **sandbox)
    assert (done.returncode, done.stderr) == (1, "")
    assert "\x1b" not in done.stdout
    outputs = [done.stdout, *(path.read_text() for path in (tmp_path / "audit-report").iterdir())]
    assert len(outputs) == 6
    assert [
        secret for secret in trace for output in outputs if re.search(rf"(?<![\w.]){secret}\b", output)
    ] == []


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_full_audit_opens_no_connection_and_writes_only_where_it_should(sandbox, trace, tmp_path):
    # Every attack runs, with or without a rule. These limits call for mitigations, which then pass clearly.
    limits = [("membership", "auc", 0.75), ("extraction", "kappa", 0.01), ("hash_inversion", "top1", 0.1)]
    rules = [{"attack": attack, "metric": metric, "max": limit} for attack, metric, limit in limits]
    (tmp_path / "policy.yaml").write_text(json.dumps({"attacker": {"queries": 20}, "rules": rules}))
    calls = "trace=connect,sendto,sendmsg,bind,openat,creat,mkdir,mkdirat,rename,renameat,renameat2"
    strace = ["strace", "-f", "--seccomp-bpf", "-o", "calls.log", "-e", calls]
    shutil.copytree(SAMPLES / "lending", tmp_path / "lending")
    for rows in (tmp_path / "lending/training.csv", tmp_path / "lending/holdout.csv"):
        rows.write_text("".join(rows.read_text().splitlines(keepends=True)[:601]))
    audit = ["run", "lending", "target.yaml", "--policy", "policy.yaml", "--format", ALL_FORMATS]
    assert subprocess.run([*strace, *AUDITOR, *audit], capture_output=True, **sandbox).returncode == 1
    model, _ = json.loads((tmp_path / "audit-report/report.json").read_text())["targets"]
    assert {"regularisation", "dp_training"} <= {m["name"] for m in model["mitigations"] if m["trials"]}
    log = (tmp_path / "calls.log").read_text()
    assert "AF_INET" not in log
    writes = [
        line for line in log.splitlines() if re.search(r"O_WRONLY|O_RDWR|O_CREAT| (mkdir|rename)", line)
    ]
    written = {path for line in writes if "= -1" not in line for path in re.findall(r'"([^"]*)"', line)}
    assert "audit-report/report.pdf" in written
    allowed = ("audit-report", str(tmp_path), "/dev/", "/var/cache/fontconfig")
    assert [
        p for p in written if not p.startswith(allowed) and not re.search(r"/\.(cache|config)\b", p)
    ] == []
    assert [path for path in (tmp_path / "tmp").rglob("*") if path.is_file()] == []


def test_a_cancelled_run_leaves_the_earlier_report_and_no_trace_data(sandbox, trace, tmp_path):
    (tmp_path / "audit-report").mkdir()
    (tmp_path / "audit-report/report.json").write_text("earlier")
    with subprocess.Popen([*AUDITOR, "run", "target.yaml"], stdout=subprocess.DEVNULL, **sandbox) as process:
        while not any((tmp_path / "tmp").glob("auditor*")) and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.1)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 130
    assert list((tmp_path / "tmp").iterdir()) == []
    assert [path.read_text() for path in (tmp_path / "audit-report").iterdir()] == ["earlier"]
