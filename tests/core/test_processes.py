"""Tasks side by side give what they give one after another, and leave no process behind."""

import os
import time
from functools import partial
from importlib import resources

import psutil
import pytest

import auditor
from auditor.core.errors import InputError, Problem
from auditor.core.processes import Task, run_tasks


def wait_for(file):
    deadline = time.monotonic() + 120
    while not (file.exists() and file.read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return int(file.read_text())


def local_task(run):
    return Task(name="here", run=run, size=None)


def test_results_keep_their_order_and_a_local_task_stays_in_this_process(tmp_path):
    def sign(_progress):
        (tmp_path / "pid").write_text(str(os.getpid()))
        return os.getpid()

    def stay(progress):
        progress("waiting")
        wait_for(tmp_path / "pid")
        return os.getpid()

    steps = []
    away, here = run_tasks(
        [Task(name="away", run=sign, size=1), local_task(stay)], 2, steps.append, warm_up=int
    )
    assert away != here == os.getpid()
    assert steps[0] == "here: waiting"


def test_an_interrupt_ends_the_workers(tmp_path):
    def sleep(_progress):
        (tmp_path / "pid").write_text(str(os.getpid()))
        time.sleep(600)

    def interrupt(_progress):
        wait_for(tmp_path / "pid")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_tasks([Task(name="away", run=sleep, size=1), local_task(interrupt)], 2, print, warm_up=int)
    assert not psutil.pid_exists(wait_for(tmp_path / "pid"))


def test_bad_input_in_a_worker_keeps_its_file_and_line(tmp_path):
    problem = Problem("has no column 'age'", tmp_path / "target.yaml", 7)

    def refuse(_progress):
        (tmp_path / "pid").write_text(str(os.getpid()))
        raise InputError(problem)

    tasks = [Task(name="away", run=refuse, size=1), local_task(lambda _progress: wait_for(tmp_path / "pid"))]
    with pytest.raises(InputError) as raised:
        run_tasks(tasks, 2, print, warm_up=int)
    assert raised.value.problems == (problem,)


def test_a_killed_worker_is_reported_with_the_way_forward(tmp_path):
    def die(_progress):
        (tmp_path / "pid").write_text(str(os.getpid()))
        psutil.Process().kill()

    tasks = [Task(name="away", run=die, size=1), local_task(lambda _progress: wait_for(tmp_path / "pid"))]
    with pytest.raises(InputError, match="lack of memory; try --jobs 1"):
        run_tasks(tasks, 2, print, warm_up=int)


@pytest.mark.skipif(not hasattr(psutil.Process, "memory_maps"), reason="watches what the worker loads")
def test_a_model_audited_in_a_worker_gets_the_same_report():
    samples = resources.files("auditor.sample_targets")
    run = partial(
        auditor.audit,
        [samples / "shop", samples / "cancer"],
        only=["identification", "stored_data"],
        mitigations=False,
    )
    steps = []

    def hold_until_a_worker_is_busy(step):
        steps.append(step)
        deadline = time.monotonic() + 120
        while len(steps) == 1 and not any(map(has_onnxruntime, psutil.Process().children())):
            assert time.monotonic() < deadline
            time.sleep(0.1)

    together = run(jobs=2, progress=hold_until_a_worker_is_busy)
    assert not any(step.endswith("stored data") for step in steps)
    assert together.targets == run(jobs=1).targets
    assert together.targets[1].findings[0].location.line > 1


def has_onnxruntime(process):
    return any("onnxruntime" in each.path for each in process.memory_maps())
