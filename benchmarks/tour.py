"""Time each feature through Python and the shell, on real data that scikit-learn and statsmodels ship.

python -m benchmarks.tour [WORD]    # only the rows whose titles hold that word
"""

import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import chdir
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
from sklearn import datasets
from statsmodels.datasets import anes96, fair

import lrcheck
from lrcheck.bench.timing import once

EXAMPLES = Path(__file__).parents[1].resolve() / "examples"
STEPS = [0.01, 0.001, 0.0001]
SOLVER = """
import numpy as np

def fit(X, y, max_iter=10):
    w = np.zeros(X.shape[1])
    for _ in range(max_iter):
        p = 1 / (1 + np.exp(-X @ w))
        w -= np.linalg.solve((X.T * (p * (1 - p))) @ X, X.T @ (p - y))
    return w
"""


def write_files():
    couples = fair.load_pandas().data
    tables = {
        "couples": couples.drop(columns="affairs").assign(y=couples.affairs > 0),
        "voters": anes96.load_pandas().data.rename(columns={"vote": "y"}),
        "tumours": datasets.load_breast_cancer(as_frame=True).frame.rename(columns={"target": "y"}),
        "digits": datasets.load_digits(as_frame=True).frame.rename(columns={"target": "y"}),
    }
    rng = np.random.default_rng(0)
    x, days = rng.normal(size=20_000), rng.integers(0, 1095, 20_000)
    tables["days"] = pd.DataFrame({"day": days, "x": x, "y": x + rng.logistic(size=len(x)) > 2})
    for name, table in tables.items():
        table.to_csv(f"{name}.csv", index=False)
    Path("mine.py").write_text(SOLVER)


def features():
    """Each title, with its call in Python and its command in the shell."""

    def data(name, **options):
        table = lrcheck.read_table(f"{name}.csv", "y", **options)
        return table.X, table.y

    def race():
        mine = lrcheck.load("mine.py")["fit"]
        return lrcheck.compare(*data("couples"), ["newton", "lbfgs", mine]).plot("race.png")

    steps = " ".join(f"--step {step}" for step in STEPS)
    return {
        "Start-up": (None, "--help"),
        "`fit`, iris": (lambda: lrcheck.fit(*lrcheck.datasets.iris()), "fit iris"),
        "`fit`, 6,366 couples x 8": (lambda: lrcheck.fit(*data("couples")), "fit couples.csv --target y"),
        "`fit` with L1, 569 tumours x 30": (
            lambda: lrcheck.fit(*data("tumours"), l1=1),
            "fit tumours.csv --target y --l1 1",
        ),
        "`fit` of softmax, 1,797 digits x 64": (
            lambda: lrcheck.fit(*data("digits", multiclass=True), multiclass=True, l2=1),
            "fit digits.csv --target y --multiclass --l2 1",
        ),
        "Separation, the tumours": (lambda: lrcheck.fit(*data("tumours")), "fit tumours.csv --target y"),
        "Separation, 20,000 generated rows x 1,094 indicators": (
            lambda: lrcheck.fit(*data("days", categorical="day")),
            "fit days.csv --target y --categorical day",
        ),
        "`compare` of every method, the couples standardised": (
            lambda: lrcheck.compare(*data("couples", standardize=True)),
            "compare couples.csv --target y --standardize",
        ),
        "`compare` with a file's solver and the picture, the couples": (
            race,
            "compare couples.csv --target y --method newton --method lbfgs --solver mine.py --plot race.png",
        ),
        "`diagnose`, iris standardised": (
            lambda: lrcheck.diagnose(*lrcheck.datasets.iris(standardize=True), 0.1),
            "diagnose iris --standardize --step 0.1",
        ),
        "`sweep` of three steps with advice, 944 voters x 10 unscaled": (
            lambda: lrcheck.sweep(*data("voters"), STEPS, reduction="mean"),
            f"diagnose voters.csv --target y --reduction mean {steps}",
        ),
        "`check` of a loss and a gradient in a file": (
            lambda: lrcheck.check(**lrcheck.load(EXAMPLES / "homework.py")),
            ["check", str(EXAMPLES / "homework.py")],
        ),
        "`check` of a solver in a file": (lambda: lrcheck.check(**lrcheck.load("mine.py")), "check mine.py"),
    }


def in_the_shell(command):
    # The child must import this very copy, though it starts in another folder.
    environment = os.environ | {"PYTHONPATH": str(Path(lrcheck.__file__).parents[1])}
    words = command.split() if isinstance(command, str) else command
    result = subprocess.run([sys.executable, "-m", "lrcheck", *words], capture_output=True, text=True, env=environment)
    if result.returncode > 1 or not result.stdout:
        raise RuntimeError(f"lrcheck {command} failed: {result.stderr}")


def cell(call):
    """A quick call is timed three more times, once its libraries have loaded."""
    seconds = once(call)
    seconds = median(once(call) for _ in range(3)) if seconds < 2 else seconds
    return f"{seconds:.2g}" if seconds < 10 else f"{seconds:.0f}"


def main(word=""):
    print("| Feature | Python, s | Shell, s |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), warnings.catch_warnings(action="ignore"):
        write_files()
        for title, (call, command) in features().items():
            if word in title:
                in_python = cell(lambda: str(call())) if call else "-"  # noqa: B023
                print(f"| {title} | {in_python} | {cell(lambda: in_the_shell(command))} |", flush=True)  # noqa: B023


if __name__ == "__main__":
    main(*sys.argv[1:2])
