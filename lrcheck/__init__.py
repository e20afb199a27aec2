"""Check a logistic regression, name its bug, and explain its gradient descent."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that the shell starts without any scientific library.
_HOMES = {
    "bench.suite": ("benchmark_suite",),
    "checks.checking": ("check", "replay"),
    "checks.loading": ("load",),
    "checks.report": ("Finding", "Report"),
    "diagnosis.diagnosing": ("diagnose", "sweep"),
    "diagnosis.report": ("Diagnosis", "Sweep"),
    "diagnosis.verdicts": ("StopVerdict", "Verdict"),
    "estimator": ("LogisticRegression",),
    "results": ("InputError",),
    "comparison": ("Comparison", "compare"),
    "fitting": ("ConvergenceWarning", "Fit", "fit"),
    "runs.report": ("Run", "Runs"),
    "runs.watching": ("watch", "watch_file"),
    "solvers.run": ("Status",),
    "tables.dataset": ("Dataset", "read_table"),
}
_MODULES = ("datasets", "strategies", "testing")
__all__ = [
    "Comparison", "ConvergenceWarning", "Dataset", "Diagnosis", "Finding", "Fit", "InputError", "LogisticRegression",
    "Report", "Run", "Runs", "Status", "StopVerdict", "Sweep", "Verdict", "benchmark_suite", "check", "compare",
    "diagnose", "fit", "load", "read_table", "replay", "sweep", "watch", "watch_file",
]  # fmt: skip

if TYPE_CHECKING:
    from lrcheck import datasets as datasets
    from lrcheck import strategies as strategies
    from lrcheck import testing as testing
    from lrcheck.bench.suite import benchmark_suite
    from lrcheck.checks.checking import check, replay
    from lrcheck.checks.loading import load
    from lrcheck.checks.report import Finding, Report
    from lrcheck.comparison import Comparison, compare
    from lrcheck.diagnosis.diagnosing import diagnose, sweep
    from lrcheck.diagnosis.report import Diagnosis, Sweep
    from lrcheck.diagnosis.verdicts import StopVerdict, Verdict
    from lrcheck.estimator import LogisticRegression
    from lrcheck.fitting import ConvergenceWarning, Fit, fit
    from lrcheck.results import InputError
    from lrcheck.runs.report import Run, Runs
    from lrcheck.runs.watching import watch, watch_file
    from lrcheck.solvers.run import Status
    from lrcheck.tables.dataset import Dataset, read_table
else:

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return import_module(f"lrcheck.{name}")
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"lrcheck.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'lrcheck' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted([*__all__, *_MODULES, "__version__"])
