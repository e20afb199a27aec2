"""Check several files at once, each in its own process, so that one file's accident spoils only its row."""

import contextlib
import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from lrcheck.results import InputError, printable, table

Row = dict[str, Any]
BUILT_IN = ("objective", "newton", "gd", "powell", "cg", "bfgs", "lbfgs", "sklearn", "statsmodels")


class Job(NamedTuple):
    file: str
    built_in: bool
    names: dict[str, str]
    values: dict[str, Any]
    options: dict[str, Any]


def submissions(paths: list[Path] | None) -> list[str]:
    files: list[Path] = []
    for path in paths or ():
        found = sorted(path.glob("*.py")) if path.is_dir() else [path] * path.is_file()
        if not found:
            raise InputError(f"There is no Python file at {path}.")
        files += found
    return [str(file) for file in files] or list(BUILT_IN)


def failed_row(job: Job, status: str, summary: str) -> Row:
    return {
        "file": job.file,
        "status": status,
        "ok": False,
        "summary": summary,
        "findings": [],
        "text": f"{status}: {summary}",
    }


def run_all(jobs: list[Job], timeout: float) -> list[Row]:
    rows: dict[int, Row] = {}
    running: dict[int, tuple[subprocess.Popen[bytes], float]] = {}
    waiting = list(range(len(jobs)))
    with tempfile.TemporaryDirectory() as scratch:
        try:
            while waiting or running:
                while waiting and len(running) < (os.cpu_count() or 1):
                    index = waiting.pop(0)
                    running[index] = (_start(jobs[index], Path(scratch, str(index))), time.monotonic() + timeout)
                time.sleep(0.005)
                for index, (process, deadline) in list(running.items()):
                    answer = Path(scratch, f"{index}.answer")
                    if (code := process.poll()) is None and time.monotonic() < deadline:
                        continue
                    _kill(running.pop(index)[0])
                    if answer.exists():
                        rows[index] = pickle.loads(answer.read_bytes())
                    elif code is None:
                        rows[index] = failed_row(
                            jobs[index], "timeout", f"No answer in {timeout:g} s: an endless loop, or raise --timeout."
                        )
                    else:
                        rows[index] = failed_row(jobs[index], "crashed", f"Python itself ended, with exit code {code}.")
                logging.getLogger("lrcheck.progress").info("checked %d of %d", len(rows), len(jobs))
        finally:
            for process, _ in running.values():
                _kill(process)
    return [rows[index] for index in range(len(jobs))]


def _start(job: Job, path: Path) -> subprocess.Popen[bytes]:
    path.write_bytes(pickle.dumps(job))
    # One BLAS thread each, as the files share the cores; and plt.show() must not wait for a window.
    environment = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **os.environ, "MPLBACKEND": "agg"}
    quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    # -P: a submission named random.py must not shadow a library.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "lrcheck.cli.worker", str(path)], env=environment, start_new_session=True, **quiet
    )


def _kill(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError, AttributeError):  # Windows has no process groups
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()


def describe(rows: list[Row]) -> str:
    if len(rows) == 1:
        return printable(rows[0]["text"])
    tally = ", ".join(f"{count} {status}" for status, count in Counter(row["status"] for row in rows).items())
    hint = "" if all(row["ok"] for row in rows) else " Check one file alone for its fixes and counterexamples."
    return f"{table([[row['file'], row['status'], row['summary']] for row in rows], left=3)}\n\n{tally}.{hint}"
