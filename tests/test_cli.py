"""The four commands, run as a user runs them."""

import json
import signal
import subprocess
import sys

import pytest

COMMAND = [sys.executable, "-m", "lrcheck"]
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


def run(line, **options):
    return subprocess.run([*COMMAND, *line.split()], capture_output=True, text=True, timeout=100, **options)


def parsed(result):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(result.stdout, parse_constant=refuse)


def test_diagnose():
    text = " ".join(run("diagnose iris --standardize --step 0.1 --step 0.6").stdout.split())
    for phrase in (
        "0.01827",
        "0.4866",
        "0.1 converges after one rise in the loss",
        "0.6 diverges",
        "species = virginica",
    ):
        assert phrase in text
    found = parsed(run("diagnose iris --standardize --step 0.01 --step 9 --l2 1 --json"))
    assert [step["verdict"] for step in found["steps"]] == ["converges", "blows_up"]
    assert found["safe_step"] < found["critical_step"]


def test_compare(tmp_path):
    result = run("compare iris2 --l2 1 --penalize-intercept --plot methods.svg", cwd=tmp_path)
    lines = {line.split()[0]: line for line in result.stdout.splitlines() if line}
    assert all("31.685406" in lines[method] for method in ("powell", "cg", "bfgs", "newton"))
    assert result.returncode == 0
    assert "powell" in (tmp_path / "methods.svg").read_text()


def test_fit_from_standard_input():
    result = run("fit - --features [/b],a --json", input="a,[/b],y\n1,0,0\n2,0,1\n3,0,0\n4,0,1\n1,1,1\n")
    found = parsed(result)
    assert (result.returncode, found["status"], found["infinite"]) == (1, "separated", {"[/b]": "+"})
    assert list(found["coef"]) == found["used"]["features"] == ["[/b]", "a"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [("fit nowhere.csv", "Cannot read"), ("fit iris --method adam", "adam"), ("diagnose iris --step -1", "step"),
     ("fit iris --target petals", "petals"), ("diagnose nowhere.csv --plot no/such/folder.png", "Cannot write"),
     ("check nowhere.py", "nowhere.py"), ("fit iris --start 1,x", "start")],
)  # fmt: skip
def test_bad_input_gets_one_line(line, cause):
    result = run(line)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


def test_help_imports_no_scientific_library():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    ).stderr
    assert "typer" in imports
    assert not any(name in imports for name in ("numpy", "scipy", "pandas", "sklearn", "hypothesis", "matplotlib"))


def test_a_closed_pipe_ends_quietly():
    process = subprocess.Popen([*COMMAND, "fit", "iris"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.close()
    assert process.stderr.read() == b""


def test_progress_then_ctrl_c():
    line = "fit iris --method gd --step 1e-9 --max-iter 1000000000"
    with subprocess.Popen([*COMMAND, *line.split()], stderr=subprocess.PIPE, text=True,
                          preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:  # fmt: skip
        assert "update" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read().strip(), process.wait()) == ("", 130)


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
