"""The four commands, run as a user runs them."""

import signal
import subprocess
import sys

import pytest
from shell import COMMAND, parsed, run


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
