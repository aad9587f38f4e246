import subprocess
import sys

import pytest

from auditor.core.memory import container_limits


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/memory.max": "2000", "job/step/memory.max": "max"}),
        ("5:cpu:/job\n4:memory:/job", {"memory/job/memory.limit_in_bytes": "2000"}),
        ("4:memory:/docker/not-mounted-inside", {"memory/memory.limit_in_bytes": "2000"}),
    ],
)
def test_the_containers_limit_is_found(tmp_path, membership, files):
    contents = {"proc/self/cgroup": membership, **{f"sys/fs/cgroup/{name}": x for name, x in files.items()}}
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(container_limits(tmp_path)) == [2000]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize(
    ("kilobytes", "code", "said"), [(1_000_000, 2, "ulimit -v"), (2_000_000, 0, "valid")]
)
def test_a_cap_on_address_space_ends_in_an_answer(tmp_path, kilobytes, code, said):
    (tmp_path / "a.csv").write_text("item\n1\n2\n")
    (tmp_path / "t.yaml").write_text("{kind: trace, trace: a.csv, tables: {item: {role: dynamic}}}")
    script = f'ulimit -v {kilobytes}; OPENBLAS_NUM_THREADS=2 exec "$0" -m auditor check "$1"'
    command = ["sh", "-c", script, sys.executable, tmp_path / "t.yaml"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert run.returncode == code
    assert said in run.stdout + run.stderr
