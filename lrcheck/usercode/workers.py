"""Run calls in processes of their own, so that one file's hang or crash spoils only its own answer."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

_POLL_SECONDS = 0.005


class Limits(NamedTuple):
    seconds: float
    megabytes: int


class NoAnswer(NamedTuple):
    exit_code: int | None  # None if its time ran out


def run_all(
    calls: Sequence[Callable[[], Any]], limits: Limits, meanwhile: Callable[[], None]
) -> Iterator[tuple[int, Any]]:
    """Each call's number and its result, or NoAnswer, as they finish. Calls and results must pickle."""
    running: dict[int, tuple[subprocess.Popen[bytes], float]] = {}
    waiting = list(range(len(calls)))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            while waiting or running:
                while waiting and len(running) < (os.cpu_count() or 1):
                    index = waiting.pop(0)
                    process = _start(calls[index], Path(scratch, str(index)), limits)
                    running[index] = (process, time.monotonic() + limits.seconds)
                time.sleep(_POLL_SECONDS)
                meanwhile()
                for index, (process, deadline) in list(running.items()):
                    if (code := process.poll()) is not None or time.monotonic() > deadline:
                        _kill(running.pop(index)[0])
                        answer = Path(scratch, f"{index}.answer")
                        yield index, pickle.loads(answer.read_bytes()) if answer.exists() else NoAnswer(code)
        finally:
            for process, _ in running.values():
                _kill(process)


def _start(call: Callable[[], Any], path: Path, limits: Limits) -> subprocess.Popen[bytes]:
    path.write_bytes(pickle.dumps(call))
    # One BLAS thread each, as the files share the cores; and plt.show() must not wait for a window.
    environment = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **os.environ}
    environment |= {"MPLBACKEND": "agg", "TMPDIR": str(path.parent)}
    # -P: a submission named random.py must not shadow a library.
    command = [sys.executable, "-P", "-m", __name__, str(path), str(limits.megabytes)]
    quiet = subprocess.DEVNULL
    return subprocess.Popen(
        command, env=environment, start_new_session=True, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet
    )


def _kill(process: subprocess.Popen[bytes]) -> None:
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.communicate()


def _end_with_parent(pipe: int) -> None:
    """The parent writes nothing, so the read returns only when it is gone, however it ended."""
    os.read(pipe, 1)
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


def _cap_memory(megabytes: int) -> None:
    if sys.platform != "win32":
        import resource

        with contextlib.suppress(ValueError, OSError):  # a lower cap is in force already
            resource.setrlimit(resource.RLIMIT_DATA, (megabytes * 2**20,) * 2)


def _work(path: Path, megabytes: int) -> None:
    threading.Thread(target=_end_with_parent, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _cap_memory(megabytes)
    result = pickle.loads(path.read_bytes())()
    path.with_suffix(".part").write_bytes(pickle.dumps(result))
    path.with_suffix(".part").rename(path.with_suffix(".answer"))
    os._exit(0)  # without waiting for threads that the user's code may have left running


if __name__ == "__main__":
    _work(Path(sys.argv[1]), int(sys.argv[2]))
