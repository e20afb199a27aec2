"""The race to equal accuracy, the asv suite, and the history that the first release stored."""

import json
import math
import time
from pathlib import Path

import numpy as np
import pytest
from asv_runner.discovery import disc_benchmarks
from racers import least_squares, newton
from sklearn.linear_model import LogisticRegression

import lrcheck
from lrcheck.bench import answers, problems, timing
from lrcheck.bench.__main__ import main
from lrcheck.bench.entrants import Entrant
from lrcheck.bench.race import Race

ROOT = Path(__file__).parents[2]
SMALL = "300x6:heavy"


@pytest.fixture(autouse=True)
def short_timings(monkeypatch):
    for name, value in {"PAUSE": 0, "FEWEST_CALLS": 1, "ENOUGH_SECONDS": 0}.items():
        monkeypatch.setattr(timing, name, value)
    monkeypatch.setattr("lrcheck.bench.peers.is_installed", lambda name: "gl" not in name)  # slow to load


def measure(suite, benchmark):
    instance = suite()
    instance.setup(SMALL)
    return getattr(instance, benchmark)(SMALL)


@pytest.mark.parametrize(
    ("solver", "l2"), [(newton, 0), ("lbfgs", 0), (LogisticRegression(tol=1e-10, solver="newton-cholesky"), 1)]
)
def test_a_suite_tracks_a_right_solver(solver, l2):
    suite = lrcheck.benchmark_suite(solver, l2=l2)
    assert suite.params == problems.HEADLINE
    assert measure(suite, "track_error") == 1e-6
    assert 0 < measure(suite, "track_fit_yardsticks") < math.inf


@pytest.mark.parametrize("benchmark", ["time_fit", "peakmem_fit", "track_error", "track_fit_yardsticks"])
def test_a_wrong_answer_fails_every_benchmark(benchmark):
    with pytest.raises(AssertionError, match=f"wrong answer: on {SMALL}, least_squares"):
        measure(lrcheck.benchmark_suite(least_squares), benchmark)


def test_each_suite_in_a_module_has_its_own_name(tmp_path, monkeypatch):
    (tmp_path / "their_benchmarks").mkdir()
    (tmp_path / "their_benchmarks/__init__.py").write_text(
        "import lrcheck\nSuite = lrcheck.benchmark_suite('cg')\nOther = lrcheck.benchmark_suite('bfgs')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    titles = {each.name: each.pretty_name for each in disc_benchmarks("their_benchmarks")}
    assert (titles["Suite.time_fit"], titles["Other.time_fit"], len(titles)) == ("cg: time", "bfgs: time", 8)


def test_a_ridge_that_was_not_stated_is_a_wrong_answer():
    with pytest.raises(AssertionError, match="set l2=1"):
        measure(lrcheck.benchmark_suite(LogisticRegression(tol=1e-10)), "time_fit")


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"problems": "big"}, "Unknown problem"), ({"problems": ["9x2:odd"]}, "Unknown kind 'odd'"),
     ({"problems": ["l1:90x2:plain:0.1"]}, "two classes"), ({"l2": -1}, "l2"), ({"solver": 3}, "type int")],
)  # fmt: skip
def test_a_bad_suite_names_its_cause(options, cause):
    with pytest.raises(lrcheck.InputError, match=cause):
        lrcheck.benchmark_suite(**{"solver": newton} | options)


def test_the_race_times_a_solver_only_at_the_accuracies_that_it_reaches():
    solvers = {"right": newton, "near": lambda X, y: newton(X, y) + 1e-4, "wrong": least_squares}
    entrants = {name: Entrant(name, solver) for name, solver in solvers.items()}
    times = Race(SMALL).run(entrants, [1e-6, 1e-3], time.process_time)
    reached = {name: [seconds < math.inf for seconds in each] for name, each in times.items()}
    assert (reached.pop("near"), reached.pop("wrong")) == ([False, True], [False, False])
    assert reached == dict.fromkeys(["lrcheck", "newton-cholesky", "lbfgs", "statsmodels", "right"], [True, True])  # noqa: RUF024


def test_a_problem_without_an_optimum_is_refused():
    with pytest.raises(lrcheck.InputError, match="no unique optimum"):
        Race("5x9").run({}, [1e-6])


def test_the_race_prints_a_table_for_each_model(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["bench", "softmax:200x2:plain:3", "l1:200x3:plain:0.3", "--cpu"])
    main()
    printed = capsys.readouterr().out
    assert "| newton-cg | lbfgs | Ratio at 1e-6 | Ratio at 1e-3 |" in printed
    assert "left out: skglm and glum" in printed


@pytest.mark.parametrize("name", problems.HEADLINE)
def test_the_plain_answer_is_the_certified_one(name):
    X, y = problems.make(9000, 5, problems.Spec.named(name).kind)
    assert answers.of_two_classes(X, y, l2=2).error(lrcheck.fit(X, y, l2=2).weights) < 1e-6


def test_results_that_the_first_release_stored_still_belong_to_a_benchmark(monkeypatch):
    """asv shows a stored result only if its benchmark keeps its name, version and parameters."""
    monkeypatch.syspath_prepend(ROOT)
    present = {each.name: each for each in disc_benchmarks("benchmarks")}
    for name, old in json.loads((ROOT / "tests/bench/released_benchmarks.json").read_text()).items():
        new = present[name]
        assert (new.version, new.param_names, new.unit) == (old["version"], old["param_names"], old["unit"])
        assert all(set(before) <= set(now) for before, now in zip(old["params"], new.params))
    assert all(each.pretty_name and each.unit != "unit" for each in present.values())
    times = [name for name in present if ".time_" in name]
    assert all(f"{name.replace('.time_', '.track_')}_yardsticks" in present for name in times)


def test_the_first_releases_problems_have_not_changed():
    released = {"plain": 72275.95081423466, "correlated": 68161.17545056427, "unscaled": 83562.79860954534,
                "rare": 1470.9508142346617, "dummies": 70787.6094410755}  # fmt: skip
    for kind, checksum in released.items():
        X, y = problems.make(500, 6, kind)
        assert X[7] @ np.arange(1, 7) + y @ np.arange(500) == pytest.approx(checksum, rel=1e-12)
