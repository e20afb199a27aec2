"""Draws the manual's pictures beside this file."""

from pathlib import Path

import lrcheck

here = Path(__file__).parent
lrcheck.sweep(*lrcheck.datasets.iris(standardize=True), [0.001, 0.01, 0.1, 0.6]).plot(here / "iris.png")
lrcheck.sweep([[1], [1], [1], [10]], [1, 1, 0, 1], [0.05, 2, 2.5], intercept=False).plot(here / "four_rows.png")
lrcheck.compare(*lrcheck.datasets.iris2(), l2=1, penalize_intercept=True).plot(here / "methods.png")
