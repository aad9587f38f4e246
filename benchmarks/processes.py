"""A command in a fresh process, with what it took."""

import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from threading import Event, Thread

VERDICTS = (0, 1, 3)
"""The exit codes of an audit that ran."""
FAULT = "Traceback (most recent call last)"


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    memory: int
    """The peak resident bytes."""
    disk: int
    """The peak bytes in the temporary folder, looked at five times a second."""
    output: str


def measured(command: Sequence[str | Path]) -> tuple[float, int]:
    """Wall seconds and peak bytes of memory."""
    used = usage(command)
    return used.seconds, used.memory


def usage(command: Sequence[str | Path]) -> Usage:
    sizes, ended = [0], Event()
    with TemporaryDirectory() as folder, TemporaryFile("w+") as output, TemporaryFile("w+") as errors:

        def watch() -> None:
            while not ended.wait(0.2):
                with suppress(FileNotFoundError):  # files come and go
                    sizes.append(sum(path.stat().st_blocks * 512 for path in Path(folder).rglob("*")))

        Thread(target=watch, daemon=True).start()
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=os.environ | {"TMPDIR": folder})
        _, status, used = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        ended.set()
        output.seek(0)
        errors.seek(0)
        if (complaint := errors.read()).count(FAULT) or process.returncode not in VERDICTS:
            raise RuntimeError(f"{command} ended with {process.returncode}:\n{complaint}")
        return Usage(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024, max(sizes), output.read())
