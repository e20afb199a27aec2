"""Gradient descent as a plain loop that shares no code with the package, and an audit of `diagnose` by it.

python tests/support/simulation.py 0 2000      # audit the random problems with these seeds
"""

import sys
from collections import Counter
from typing import NamedTuple

import numpy as np

import lrcheck


class Simulation(NamedTuple):
    stopped: int | None
    path: np.ndarray
    losses: np.ndarray


class Ending(NamedTuple):
    stopped: int | None
    weights: np.ndarray
    rises: int


def simulate(X, y, step, updates, *, intercept=True, l2=0.0, penalize_intercept=False, sample_weight=None,
             reduction="sum", start=None, momentum=0.0, nesterov=False, stop="loss_change", tol=1e-8):  # fmt: skip
    X = np.c_[np.ones(len(y)), X] if intercept else np.asarray(X, float)
    weight = np.ones(len(y)) if sample_weight is None else sample_weight
    ridge = np.r_[[l2 * penalize_intercept] * intercept, np.full(X.shape[1] - intercept, l2)]
    rate = step / (weight.sum() if reduction == "mean" else 1)
    w = np.zeros(X.shape[1]) if start is None else np.array(start, float)
    velocity, path, gradients, weighted = 0 * w, [w], [], X.T * weight
    with np.errstate(all="ignore"):
        for _ in range(updates):
            ahead = w + momentum * velocity if nesterov else w
            gradients.append(weighted @ (1 / (1 + np.exp(-X @ ahead)) - y) + ridge * ahead)
            velocity = momentum * velocity - rate * gradients[-1]
            path.append(w := w + velocity)
        path = np.array(path)
        losses = np.logaddexp(0, (1 - 2 * np.asarray(y)) * (path @ X.T)) @ weight + path**2 @ ridge / 2
        readings = np.linalg.norm(gradients, axis=1) if stop == "gradient" else np.abs(np.diff(losses, prepend=np.inf))
    hits = np.flatnonzero(readings <= tol * weight.sum())
    return Simulation(int(hits[0]) if len(hits) else None, path, losses)


def run_to_its_stop(X, y, step, most, **options):
    """The update at which a run without momentum stops, its weights there and its rises; in pieces, to save memory."""
    start, rises, piece = None, 0, 2000
    for done in range(0, most, piece):
        run = simulate(X, y, step, piece, start=start, **options)
        end = piece if run.stopped is None else run.stopped
        start, rises = run.path[end], rises + np.count_nonzero(np.diff(run.losses[: end + 1]) > 0)
        if run.stopped is not None:
            return Ending(done + end, start, rises)
    return Ending(None, start, rises)


def batch_excesses(X, y, step, updates, batch_size, sampling, reduction="sum", l2=0.0, runs=300):
    """The mean loss above the optimum's at the end of many runs on batches, one in each row of a matrix."""
    A, n, generator = np.c_[np.ones(len(y)), X], len(y), np.random.default_rng(1)
    ridge, w, batches = np.r_[0, np.full(X.shape[1], l2)], np.zeros((runs, A.shape[1])), []
    for _ in range(updates):
        if sampling == "replace":
            batches = [generator.integers(n, size=(runs, batch_size))]
        elif not batches:
            order = (generator.random((runs, n)) * (sampling == "shuffle")).argsort(kind="stable")
            batches = np.split(order, range(batch_size, n, batch_size), axis=1)
        rows = batches.pop(0)
        errors = 1 / (1 + np.exp(-np.einsum("rbj,rj->rb", A[rows], w))) - y[rows]
        gradient = np.einsum("rb,rbj->rj", errors, A[rows]) + rows.shape[1] / n * ridge * w
        w = w - step * gradient / (rows.shape[1] if reduction == "mean" else 1)
    w = np.vstack([w, lrcheck.fit(X, y, l2=l2).weights])
    losses = np.logaddexp(0, (1 - 2 * y) * (w @ A.T)).sum(1) + w**2 @ ridge / 2
    return (losses[:-1] - losses[-1]) / n


def audit(X, y, step, most=40_000, **options):
    """ "confirmed", "undecided", or "too long" where `most` updates cannot tell. Raises on a wrong claim."""
    found = lrcheck.diagnose(X, y, step, **options)
    if found.verdict == "undecided":
        return "undecided"
    quick = found.verdict == "converges" and found.iterations is not None
    run = simulate(X, y, step, min(most, 4 * found.iterations + 3000) if quick else most, **options)
    claim = f"{found.reason} A plain loop stops at {run.stopped}."
    # Where a run never settles, a loss change under tol is a matter of chance.
    if not found.erratic and (found.verdict == "converges" or found.period or found.rises < 10):
        if run.stopped is None:
            assert found.iterations is None or found.iterations > 0.98 * most, claim
        else:
            assert found.iterations is not None, claim
            assert abs(found.iterations - run.stopped) <= 0.02 * run.stopped, claim
    if not found.erratic and found.verdict == "converges" and run.stopped == found.iterations is not None:
        # A run that starts at its optimum moves by rounding alone.
        room = 0.01 * np.abs(run.path).max() + 1e-14 * step * np.abs(X).sum()
        assert np.linalg.norm(found.weights - run.path[run.stopped]) <= room, claim
    best = lrcheck.compare(
        X, y, "newton", **{name: options[name] for name in PROBLEM_OPTIONS & options.keys()}
    ).reference
    if found.verdict == "blows_up":
        assert not np.abs(run.path[-1]).max() < 1.5 * np.abs(run.path[len(run.path) // 4]).max() < np.inf, claim
        return "confirmed"
    assert np.isfinite(run.path).all(), claim
    assert (found.verdict == "no_optimum") == (best.status == "separated"), claim
    if found.verdict == "no_optimum":
        return "confirmed"
    design = np.c_[np.ones(len(y)), X] if options.get("intercept", True) else X
    gaps = np.abs((run.path[-300:] - best.weights) @ design.T).max(1)
    if found.verdict != "converges":
        assert gaps.max() > 1e-6, claim
        assert found.verdict != "cycles" or gaps.max() > 1e-3, claim
        return "confirmed"
    if "symmetry" in found.reason:  # as it warns, rounding may nudge the loop away again
        assert np.abs((run.path - best.weights) @ design.T).max(1).min() < 1e-2, claim
        return "confirmed"
    repeats = np.abs(run.path[-300:-1] - run.path[-1]).max(1) <= 1e-13 * np.abs(run.path[-1]).max()
    assert gaps.min() < 1e-2 or not repeats.any() or repeats[-1], claim
    return "confirmed" if gaps.min() < 1e-2 else "too long"


PROBLEM_OPTIONS = {"intercept", "l2", "penalize_intercept", "sample_weight"}


def random_setup(rng):
    rows, columns = int(rng.choice([5, 12, 40, 150])), int(rng.integers(1, 6))
    kind = rng.choice(["plain", "scaled", "offset", "correlated", "heavy tails", "integers", "dependent", "rare"])
    X = rng.standard_t(1.5 if kind == "heavy tails" else 50, (rows, columns))
    y = 1.0 * (X @ rng.normal(size=columns) + rng.logistic(size=rows) > 3 * (kind == "rare"))
    X = {
        "scaled": X * 10.0 ** rng.uniform(-1.5, 2, columns),
        "offset": X + rng.uniform(0, 20, columns),
        "correlated": X[:, :1] + X * 10.0 ** rng.uniform(-2, 0),
        "integers": np.round(2 * X),
        "dependent": np.c_[X, X[:, 0] - X[:, -1] / 2],
    }.get(kind, X)
    options = {"reduction": rng.choice(["sum", "mean"]), "stop": rng.choice(["loss_change", "gradient"])}
    options |= {"tol": 10.0 ** -rng.integers(5, 11), "intercept": rng.random() < 0.8}
    if rng.random() < 0.3:
        options |= {"l2": 10.0 ** rng.uniform(-2, 1.5), "penalize_intercept": rng.random() < 0.5}
    if rng.random() < 0.2:
        options["sample_weight"] = rng.uniform(0.1, 3, rows)
    if rng.random() < 0.25:
        options |= {"momentum": rng.choice([0.5, 0.9, 0.99]), "nesterov": rng.random() < 0.5}
    if rng.random() < 0.25:
        options["start"] = rng.normal(size=X.shape[1] + options["intercept"])
    found = lrcheck.diagnose(X, y, **options)
    share = rng.choice([10 ** rng.uniform(-3, 0), rng.uniform(0.5, 1), 10 ** rng.uniform(0, 1)])
    return X, y, share * min(found.critical_step or np.inf, 1e3 * found.safe_step, 1e9), options


if __name__ == "__main__":
    tally = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        X, y, step, options = random_setup(np.random.default_rng(seed))
        try:
            outcome = audit(X, y, step, **options)
        except AssertionError as error:
            outcome = "WRONG"
            print(f"seed {seed}: {error}", flush=True)
        if outcome == "undecided":
            print(f"seed {seed}: undecided", flush=True)
        tally[outcome] += 1
    print(dict(tally))
