"""Where L-BFGS and SGD overtake Newton, and what each of SciPy's methods needs in memory.

    python -m benchmarks.crossover docs/images/crossover.png

Each method runs alone, without verification, for the fewest iterations that reach the accuracy.
"""

import sys
import tracemalloc

import numpy as np

from lrcheck.bench import problems
from lrcheck.bench.timing import seconds

ACCURACIES = {"loose": 1e-3, "tight": 1e-10}  # loss above the optimum, per row
BY_ROWS = [(rows, 20) for rows in (1000, 10_000, 100_000, 1_000_000)]
BY_COLUMNS = [(20_000, columns) for columns in (10, 30, 100, 300, 1000)]
STYLES = {"newton": ("#0072B2", "o"), "lbfgs": ("#D55E00", "s"), "sgd": ("#009E73", "^")}


def runner(method, X, y):
    from lrcheck.fitting import run_method
    from lrcheck.model.problem import make_problem

    problem, options = make_problem(X, y), {"batch_size": 256} if method == "sgd" else {}
    return lambda iterations: run_method(problem, method, None, 1e-12, iterations, options)[0]


def times(rows, columns, kind):
    """Seconds by accuracy and method; NaN where 30 epochs or 1,000 iterations are not enough."""
    X, y = problems.make(rows, columns, kind)
    best, found = runner("newton", X, y)(100).history[-1], {}
    for method in STYLES:
        run = runner(method, X, y)
        gaps = (np.array(run(30 if method == "sgd" else 1000).history) - best) / rows
        for name, accuracy in ACCURACIES.items():
            needed = np.flatnonzero(gaps <= accuracy)
            found[name, method] = seconds(lambda: run(int(needed[0]))) if len(needed) else np.nan  # noqa: B023
    return found


def megabytes(method, columns):
    import lrcheck

    X, y = problems.make(200, columns)
    lrcheck.fit(X[:, :2], y, method)
    tracemalloc.start()
    lrcheck.fit(X, y, method, l2=10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main(path):
    from matplotlib.figure import Figure

    figure = Figure((10, 7), dpi=100, layout="constrained")
    for row, kind in zip(figure.subplots(2, 2), ("plain", "correlated")):
        for axes, shapes, index in zip(row, (BY_ROWS, BY_COLUMNS), (0, 1)):
            results = [times(*shape, kind) for shape in shapes]
            for shape, found in zip(shapes, results):
                print(kind, shape, {" ".join(key): round(value * 1e3, 1) for key, value in found.items()}, flush=True)
            for accuracy, method in results[0]:
                if np.isfinite(values := [found[accuracy, method] * 1e3 for found in results]).any():
                    colour, marker = STYLES[method]
                    line = {"linestyle": "--", "fillstyle": "none"} if accuracy == "loose" else {}
                    sizes = [shape[index] for shape in shapes]
                    axes.loglog(sizes, values, color=colour, marker=marker, label=f"{method}, {accuracy}", **line)
            columns = "independent" if kind == "plain" else kind
            axes.set(xlabel=("rows (20 columns)", "columns (20,000 rows)")[index], ylabel="milliseconds")
            axes.set_title(f"{columns.capitalize()} columns")
            axes.grid(alpha=0.25)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path)
    for columns in (500, 1000, 2000):
        print(
            columns,
            "columns, MB:",
            {method: round(megabytes(method, columns), 1) for method in ("cg", "lbfgs", "bfgs")},
        )


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main(sys.argv[1])
