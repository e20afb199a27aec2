"""`lrcheck diagnose FILE.py`: the file is run as its author would, and nothing of theirs is changed."""

import json
import signal
import subprocess

import pytest
from shell import COMMAND, parsed, run

import lrcheck

DATA = "1,0\n2,0\n3,1\n4,0\n5,1\n6,1\n"
LOAD = "import numpy as np\ntable = np.loadtxt('marks.csv', delimiter=',')\nx, y = table[:, 0], table[:, 1]\n"
TRAIN = """def train(x, y, lr, count):
    w = b = 0.0
    for _ in range(count):
        p = 1 / (1 + np.exp(-(w * x + b)))
        w, b = w - lr * np.mean((p - y) * x), b - lr * np.mean(p - y)
    return w, b
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "marks.csv").write_text(DATA)
    return tmp_path


def test_an_imported_loop_a_plot_and_a_later_error(folder):
    (folder / "model.py").write_text("import numpy as np\n" + TRAIN)
    (folder / "main.py").write_text(
        f"{LOAD}import os, model, matplotlib\nmatplotlib.use('TkAgg')\nimport matplotlib.pyplot as plt\n"
        "if __name__ == '__main__':\n    print(model.train(x, y, 0.1, 200))\n    os.write(1, b'noise')\n"
        "    plt.plot(x, y); plt.show(); plt.waitforbuttonpress()\n"
        f"np.savetxt('marks.csv', y)\nos.remove({str(folder / 'model.py')!r})\nprint(accuracy)\n"
    )
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = run("diagnose main.py --json", cwd=folder)
    report = parsed(result)
    seen = report["runs"][0]["observed"]
    assert result.returncode == 0 and (seen["file"], seen["line"], seen["updates"]) == ("model.py", 6, 200)
    assert (report["failure"]["source"], report["failure"]["line"]) == ("print(accuracy)", 13)
    assert "changes nothing in your folder" in report["notes"][0]
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_notebook_gives_the_cell(folder):
    cells = ["%matplotlib inline\n" + LOAD, TRAIN, "train(x, y, 0.1, 30)", "train(x, y, 5.0, 30)"]
    (folder / "a.ipynb").write_text(json.dumps({"cells": [{"cell_type": "code", "source": each} for each in cells]}))
    runs = lrcheck.watch_file(folder / "a.ipynb")
    assert [(each.verdict, each.observed["cell"]) for each in runs] == [("converges", 2), ("diverges", 2)]


@pytest.mark.parametrize("name", ["'marks.csv'", "pathlib.Path(__file__).parents[1] / 'marks.csv'"])
def test_data_may_lie_in_the_folder_above(name, folder, monkeypatch):
    (folder / "code").mkdir()
    load = LOAD.replace("'marks.csv'", name)
    (folder / "code/main.py").write_text(f"import pathlib\n{load}{TRAIN}train(x, y, 0.1, 30)\n")
    monkeypatch.chdir(folder)
    assert lrcheck.watch_file("code/main.py")[0].observed["rows"] == 6


def test_an_array_may_stand_for_a_number_as_it_once_could(folder):
    (folder / "main.py").write_text(f"{LOAD}{TRAIN}train(x, y, float(np.array([0.1])), 30)\n")
    assert lrcheck.watch_file(folder / "main.py")[0].observed["step_on_sum"] == pytest.approx(0.1 / 6)


def test_an_error_before_training_is_given_with_its_line(folder):
    (folder / "main.py").write_text(LOAD.replace("marks", "absent") + TRAIN)
    result = run("diagnose main.py", cwd=folder)
    assert (result.returncode, result.stdout) == (2, "")
    assert "FileNotFoundError" in result.stderr and "main.py, line 2" in result.stderr


def test_a_timeout_reports_what_was_seen_even_if_the_file_catches_it(folder):
    (folder / "main.py").write_text(
        f"{LOAD}{TRAIN}try:\n    train(x, y, 1e-7, 10**12)\nexcept:\n    while True: pass\n"
    )
    runs = lrcheck.watch_file(folder / "main.py", timeout=1)
    assert runs.failure.kind == "timeout" and (runs[0].verdict, runs[0].stop_verdict) == ("converges", None)
    assert "cut short" in str(runs)


def test_ctrl_c_reports_what_was_seen(folder):
    loop = TRAIN.replace("    return", "        if _ == 99: os.write(2, b'training\\n')\n    return")
    (folder / "main.py").write_text(f"import os\n{LOAD}{loop}train(x, y, 1e-7, 10**12)\n")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "diagnose", "main.py", "--json"], cwd=folder, **pipes) as process:
        assert "training\n" in iter(process.stderr.readline, "")
        process.send_signal(signal.SIGINT)
        report = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 130 and report["failure"]["kind"] == "interrupt"
    assert report["runs"][0]["observed"]["updates"] >= 100


def test_options_that_describe_a_run_are_refused_for_code(folder):
    result = run("diagnose main.py --step 0.1 --reduction mean", cwd=folder)
    assert result.returncode == 2 and "Leave out --step and --reduction" in result.stderr
