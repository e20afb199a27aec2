"""The four commands, run as a user runs them."""

import logging
import signal
import subprocess
import sys
from math import log
from types import SimpleNamespace

import pytest
from shell import COMMAND, parsed, run

from lrcheck.cli import output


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
        assert "fitting by gradient descent, at update" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read().strip(), process.wait()) == ("", 130)


def test_an_hour_of_progress_is_seven_lines_in_a_log(monkeypatch, capsys):
    monkeypatch.setattr(output, "time", SimpleNamespace(monotonic=iter(range(3601)).__next__))
    with output.showing_progress():
        for _ in range(3600):
            logging.getLogger("lrcheck.progress").info("fitting")
    lines = capsys.readouterr().err.splitlines()
    assert (len(lines), lines[0]) == (7, "Still working after 2 s: fitting")


def test_weight_and_exclude_reach_every_command():
    counts = "x,a,b,y,n\n0,1,u,0,30\n0,2,v,1,10\n1,4,u,0,10\n1,8,v,1,30\n"
    options = "- --target y --exclude a --exclude b --weight n --json"
    fit = parsed(run(f"fit {options}", input=counts))
    assert fit["coef"] == {"x": pytest.approx(log(9))}
    assert fit["z_values"]["x"] == pytest.approx(log(9) / (2 / 30 + 2 / 10) ** 0.5)
    comparison = parsed(run(f"compare {options} --method newton --time-limit 7", input=counts))
    assert (comparison["loss"], comparison["time_limit"]) == (pytest.approx(fit["loss"]), 7)
    # The Hessian at the optimum is [[15, 7.5], [7.5, 7.5]].
    assert parsed(run(f"diagnose {options}", input=counts))["critical_step"] == pytest.approx(8 / 15 / (3 + 5**0.5))


def test_a_missing_argument_gets_the_usage():
    result = run("fit")
    assert (result.returncode, "Missing argument" in result.stderr) == (2, True)


def test_help_in_python_needs_no_pytest():
    code = "import sys; sys.modules['pytest'] = None; import lrcheck; help(lrcheck)"
    assert "read_table" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout


def test_softmax_l1_and_class_weights():
    found = parsed(run("fit iris --multiclass --l1 1 --class-weight Setosa=2,virginica=0.5 --json"))
    assert (found["status"], found["classes"]) == ("converged", ["setosa", "versicolor", "virginica"])
    assert found["class_weight"] == {"setosa": 2, "versicolor": 1, "virginica": 0.5}
    assert found["coef"]["setosa"]["sepal_length"] == 0 > found["coef"]["setosa"]["petal_length"]
    line = "diagnose iris --multiclass --standardize --l2 1 --class-weight balanced --step 0.5 --json"
    assert parsed(run(line))["steps"][0]["verdict"] == "diverges"
    refused = run("compare iris --class-weight virginica:2")
    assert (refused.returncode, "as in yes=3,no=1" in refused.stderr) == (2, True)
