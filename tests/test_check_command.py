"""`lrcheck check`, run as a user runs it."""

import subprocess
import sys

from shell import parsed, run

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


def test_one_file_and_its_snippet(tmp_path):
    (tmp_path / "mine.py").write_text(
        GOOD.replace(" / len(y)", " + lam * theta").replace("(theta, X, y)", "(theta, X, y, lam)")
    )
    assert "--set" in run("check mine.py", cwd=tmp_path).stderr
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
    assert "transposed=True. Not checked: optimize needs a value for" in text
    assert " OK " in text
    found = parsed(run("check mine.py --set iterations=5 --set rate=0.1 --json", cwd=tmp_path))
    assert [finding["code"] for finding in found["findings"]] == ["stops-early"]
    (tmp_path / "mine.py").write_text(COURSEWORK)
    found = parsed(run("check mine.py --loss-and-grad costFunctionReg --json", cwd=tmp_path))
    assert [finding["code"] for finding in found["findings"]] == ["ridge"]


def test_each_file_spoils_only_its_own_row(tmp_path):
    files = {
        "a_hangs": ("while True: pass", "timeout"),
        "crashes": ("import os; os._exit(3)", "crashed"),
        "exits": ("import sys; sys.exit(0)", "unusable"),
        "random": (GOOD, "ok"),
        "syntax": ("def loss(:", "unusable"),
        "unclear": (GOOD.replace("(theta, X, y)", "(u, q, r)"), "unusable"),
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
    assert "9 ok" in result.stdout
