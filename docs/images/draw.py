"""Draws the manual's pictures beside this file."""

from pathlib import Path

import lrcheck

here = Path(__file__).parent
lrcheck.sweep(*lrcheck.datasets.iris(standardize=True), [0.001, 0.01, 0.1, 0.6]).plot(here / "iris.png")
X, y = lrcheck.datasets.iris2(standardize=True)
lrcheck.sweep(X[:, [0, 1]], y, [0.01, 0.06, 0.11]).plot(here / "doubling.png")
lrcheck.compare(*lrcheck.datasets.iris2(), l2=1, penalize_intercept=True).plot(here / "methods.png")
