"""`lrcheck check`, run as a user runs it."""

import csv
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from shell import COMMAND, parsed, run

GOOD = """
import numpy as np
from scipy.special import expit
print("loading")

def compute_cost(X, y, theta):
    return np.mean(np.logaddexp(0, X @ theta) - y * (X @ theta))

def gradient(theta, X, y):
    return X.T @ (expit(X @ theta) - y) / len(y)

if __name__ == "__main__":
    raise RuntimeError
"""
SLOW = GOOD.replace("    return X.T", "    import threading; threading.Event().wait()\n    return X.T")


def test_one_file_and_its_snippet(tmp_path):
    (tmp_path / "mine.py").write_text(
        GOOD.replace(" / len(y)", " + lam * theta").replace("(theta, X, y)", "(theta, X, y, lam)")
    )
    result = run("check mine.py --set lam=0 --data iris --json", cwd=tmp_path)
    (finding,) = parsed(result)["findings"]
    assert (result.returncode, finding["code"]) == (1, "sum-vs-mean")
    pasted = subprocess.run(
        [sys.executable, "-c", finding["counterexample"]], cwd=tmp_path, capture_output=True, text=True
    )
    assert "AssertionError: grad_agrees" in pasted.stderr
    assert run("check mine.py --set lam=0 --allow sum-vs-mean", cwd=tmp_path).returncode == 0


COURSEWORK = """
import numpy as np
from scipy.special import expit

def propagate(w, b, X, Y):
    Z = np.dot(w.T, X) + b
    dZ = (expit(Z) - Y) / X.shape[1]
    return {"dw": np.dot(X, dZ.T), "db": np.sum(dZ)}, np.mean(np.logaddexp(0, Z) - Y * Z)

def optimize(w, b, X, Y, iterations, rate):
    for _ in range(iterations):
        grads, _ = propagate(w, b, X, Y)
        w, b = w - rate * grads["dw"], b - rate * grads["db"]
    return {"w": w, "b": b}, grads

def costFunctionReg(w, b, X, Y):
    return propagate(w, b, X, Y)[1] + np.sum(w * w), propagate(w, b, X, Y)[0]
"""


def test_coursework_in_another_layout(tmp_path):
    (tmp_path / "mine.py").write_text(COURSEWORK.partition("def costFunctionReg")[0])
    text = " ".join(run("check mine.py", cwd=tmp_path).stdout.split())
    assert "The mathematics is right. OK Training: optimize (line 13): full-batch descent" in text
    found = parsed(run("check mine.py --set iterations=5 --set rate=0.1 --harsh --json", cwd=tmp_path))
    assert [finding["code"] for finding in found["findings"]] == ["stops-early"]
    (tmp_path / "mine.py").write_text(COURSEWORK)
    found = parsed(run("check mine.py --loss-and-grad costFunctionReg --json", cwd=tmp_path))
    assert [finding["code"] for finding in found["findings"]] == ["ridge"]


def test_each_file_spoils_only_its_own_row(tmp_path):
    files = {
        "a_hangs": (SLOW, "timeout"),
        "crashes": (GOOD.replace("    return X.T", "    import os; os._exit(3)\n    return X.T"), "crashed"),
        "exits": ("import sys; sys.exit(0)", "unusable"),
        "random": (GOOD, "ok"),
        "syntax": ("def loss(:", "unusable"),
        "undefined": (GOOD.replace("(theta, X, y)", "(u, q, r)"), "failed"),
        "wrong": (GOOD.replace("- y) /", "+ y) /"), "failed"),
    }
    (folder := tmp_path / "class").mkdir()
    for name, (source, _) in files.items():
        (folder / f"{name}.py").write_text(source)
    result = run("check class --timeout 10 --json", cwd=tmp_path)
    assert [row["status"] for row in parsed(result)["files"]] == [status for _, status in files.values()]
    assert result.returncode == 1
    assert len(list(folder.iterdir())) == len(files)


def test_the_built_in_solvers_pass():
    result = run("check")
    assert result.returncode == 0
    assert "10 ok" in result.stdout


def test_grading_a_folder(tmp_path):
    (deep := tmp_path / "class" / "ann" / "week 3").mkdir(parents=True)
    (deep / "full.py").write_text(GOOD)
    (deep / "essay.txt").write_text("no code")
    (tmp_path / "class" / "=1+1.py").write_text(GOOD.partition("def gradient")[0])
    result = run("check class --require loss --require gradient --csv marks.csv --feedback notes", cwd=tmp_path)
    assert result.returncode == 1
    assert "essay.txt" in result.stdout
    with (tmp_path / "marks.csv").open(encoding="utf-8-sig") as marks:
        rows = list(csv.DictReader(marks))
    assert [row["status"] for row in rows] == ["failed", "ok"]
    assert not any(cell.startswith(("=", "+", "-", "@")) for row in rows for cell in row.values())
    notes = [path.read_text("utf-8") for path in (tmp_path / "notes").rglob("*.txt")]
    assert sorted("[missing-part]" in note for note in notes) == [False, True]


@pytest.mark.parametrize("line", ["check absent.py", "check broken.py", "check broken.py --allow nonsense"])
def test_json_is_printed_whatever_happens(line, tmp_path):
    (tmp_path / "broken.py").write_text("def loss(:")
    result = run(f"{line} --json", cwd=tmp_path)
    assert result.returncode == 2
    assert parsed(result)["format_version"] == 1


def test_output_under_a_windows_code_page(tmp_path):
    source = GOOD.replace("theta", "\N{GREEK SMALL LETTER THETA}").replace("- y) /", "+ y) /")
    (tmp_path / "mine.py").write_text(source, "utf-8")
    result = run("check mine.py", cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, encoding="cp1252")
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert "return X.T @ (expit(X @" in result.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="the cap relies on Linux's limits")
def test_memory_is_capped(tmp_path):
    (tmp_path / "mine.py").write_text(GOOD.replace("    return X.T", "    np.ones(10**9)\n    return X.T"))
    assert "MemoryError" in run("check mine.py", cwd=tmp_path).stdout


def status(pid):
    try:
        return Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return ""


def is_alive(pid):
    return status(pid) != "" and "zombie" not in status(pid)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_workers_end_with_their_parent(ending, tmp_path):
    (tmp_path / "slow.py").write_text(SLOW)
    parent = subprocess.Popen([*COMMAND, "check", "slow.py"], cwd=tmp_path, stderr=subprocess.PIPE)
    assert b"Still working" in parent.stderr.readline()
    workers = [path.name for path in Path("/proc").glob("[0-9]*") if f"PPid:\t{parent.pid}\n" in status(path.name)]
    parent.send_signal(getattr(signal, ending))
    assert workers
    parent.wait()
    parent.stderr.close()
    deadline = time.monotonic() + 30
    while any(map(is_alive, workers)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not any(map(is_alive, workers))
