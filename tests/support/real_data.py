"""Real, unscaled data that scikit-learn and statsmodels ship, and an audit of `diagnose` on them by a plain loop.

python tests/support/real_data.py      # counts and distances between the two thresholds, then the advised steps
"""

from collections import Counter

import numpy as np
from simulation import run_to_its_stop
from sklearn import datasets
from statsmodels.datasets import anes96, ccard, fair, spector

import lrcheck

RULES = [{"stop": "loss_change", "tol": 1e-8}, {"stop": "gradient", "tol": 1e-3}]
MOST_UPDATES = 300_000


def load():
    flowers, species = datasets.load_iris(return_X_y=True)
    tumours, benign = datasets.load_breast_cancer(return_X_y=True)
    grades, cards, voters, couples = (module.load_pandas().data for module in (spector, ccard, anes96, fair))
    tables = {
        "virginica": (flowers, species == 2),
        "versicolor": (flowers, species == 1),
        "sepals": (flowers[:, :2], species == 2),
        "tumours": (tumours[:, :2], benign),
        "grades": (grades[["GPA", "TUCE", "PSI"]], grades.GRADE),
        "cards": (cards[["AGE", "INCOME"]], cards.OWNRENT),
        "voters": (voters[["selfLR", "age", "educ"]], voters.vote),
        "couples": (couples[["rate_marriage", "age", "religious"]][::16], couples.affairs[::16] > 0),
    }
    return {name: (np.asarray(X, float), np.asarray(y, float)) for name, (X, y) in tables.items()}


def relative_error(X, y, w):
    """The larger of that of the weights and that of the logits."""
    optimum, design = lrcheck.fit(X, y).weights, np.c_[np.ones(len(y)), X]
    pairs = [(w, optimum), (design @ w, design @ optimum)]
    return max(np.linalg.norm(ours - best) / np.linalg.norm(best) for ours, best in pairs)


def audit_step(X, y, step, rule, tally):
    """Returns the plain loop's count and error, or None if it does not stop in time."""
    found, run = lrcheck.diagnose(X, y, step, **rule), run_to_its_stop(X, y, step, MOST_UPDATES, **rule)
    if run.stopped is None:
        right = (found.iterations or np.inf) > 0.98 * MOST_UPDATES
        tally["too long" if right else "WRONG"] += 1
        return None
    error = relative_error(X, y, run.weights)
    right = abs((found.iterations or 0) / run.stopped - 1) <= 0.02 and abs(found.error / error - 1) <= 0.05
    tally["confirmed" if right else "WRONG"] += 1
    if not right:
        print(f"{found.reason} A plain loop stops at {run.stopped}, {error:.1%} away.", flush=True)
    return run.stopped, error


def audit_data(X, y, rule, steps_tally, advice_tally):
    found = lrcheck.diagnose(X, y, **rule)
    steps = np.geomspace(found.safe_step, 0.97 * found.critical_step, 11)[1:]
    rivals = [ending for step in steps if (ending := audit_step(X, y, step, rule, steps_tally))]
    if advised := audit_step(X, y, found.best_step, rule, advice_tally):
        advice_tally["beaten"] += any(count < 0.98 * advised[0] and error < advised[1] for count, error in rivals)


if __name__ == "__main__":
    steps_tally, advice_tally = Counter(), Counter()
    for X, y in load().values():
        for rule in RULES:
            audit_data(X, y, rule, steps_tally, advice_tally)
    print(f"steps: {dict(steps_tally)}\nadvised steps: {dict(advice_tally)}")
