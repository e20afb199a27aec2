"""The families of cases that properties are tried on: some fixed, and the rest from Hypothesis."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from lrcheck import strategies
from lrcheck.checks import containers
from lrcheck.checks.cases import Case
from lrcheck.checks.probes import (
    FEW_COLUMNS,
    FEW_ROWS,
    extremes,
    fit_probes,
    gentle,
    moderate,
    point,
    probes,
    spread_over,
    to_fit,
    with_logits,
)


class CaseFamily(NamedTuple):
    strategy: st.SearchStrategy[Case] | None
    fixed: Callable[[], list[Case]] = list  # tried first, so that no seed can miss them
    examples: int = 30  # by default; a fit is costly, so its families have few

    def without_search(self) -> CaseFamily:
        return self._replace(strategy=None)


def only(*cases: Case) -> CaseFamily:
    return CaseFamily(None, lambda: list(cases))


def _probe() -> Case:
    return probes(FEW_ROWS, FEW_COLUMNS, 1)[0]


def from_data(data: strategies.Data) -> Case:
    return to_fit(data.X, data.y)


@st.composite
def _points(draw: st.DrawFn, max_columns: int = 4, is_tall: bool = True) -> Case:
    """Data and weights, cell by cell. A row's first cell gives its label."""
    kept = [0, *(1 + each for each in draw(strategies.some_of(max_columns - 1)))]
    table = draw(strategies.tables(max_columns, len(kept) + 1 if is_tall else 1, FEW_ROWS))
    X = np.c_[np.ones(len(table)), table[:, kept[1:]]]
    return Case(X, 1.0 * (table[:, 0] > 0), moderate(X, draw(strategies.vectors(max_columns))[kept]))


@st.composite
def _in_other_units(draw: st.DrawFn) -> Case:
    case = draw(_points())
    return case.in_units([10.0 ** draw(st.integers(-3, 5)) for _ in case.w[1:]])


def _shapes() -> list[Case]:
    generator = np.random.default_rng(0)
    small = [(1, 2), (1, 3), (1, 3), (2, 2), (3, 3), (3, 3), (5, 5), (2, 5), (3, 2), (8, 3), (40, 3), (5, 40), (9, 140)]
    tall = [33, 64, 65, 129, 257, 513, 1000, 1025, 2049, 4099, 10_007, 70_001]
    return [point(generator, *shape) for shape in small] + [spread_over(_probe(), rows) for rows in tall]


def _special_values() -> list[Case]:
    case = _probe()
    return [
        replace(case, w=0 * case.w),
        replace(case, w=case.w * [1, 0, 1]),
        replace(case, labels=np.zeros(case.n)),
        replace(case, labels=np.ones(case.n)),
        replace(case, rows=case.rows * [1, 0, 1]),
        replace(case, rows=np.tile(case.rows[:1], (case.n, 1))),
        case.in_units([1e4, 1e-3]),
    ]


def _rescaled(units: list[float], means: list[float]) -> Case:
    case = gentle(np.random.default_rng(13), 24, 2)
    return replace(case, rows=np.round((case.rows + [0, *means]) * [1, *units], 6))  # noqa: RUF005


def _leverage() -> list[Case]:
    """Full Newton steps from zero overshoot on these; larger units keep a ridge from saving them."""
    found = [
        ([0, 0, 0, 80, 1, 2], [0, 1, 0, 1, 1, 0]),
        ([0, -1, 0, 80, 80, 5], [1, 0, 1, 0, 0, 0]),
        ([1, -1, 1, 80, 0, -1], [0, 1, 1, 0, 1, 0]),
    ]
    return [
        Case(np.c_[np.ones(6), np.multiply(x, unit)], np.array(y, float), np.zeros(2), np.array([60, 1, 1, 1, 1, 1]))
        for unit in (1, 10)
        for x, y in found
    ]


def _sparse_enough(case: Case) -> Case:
    """With many zeros and a row of them, and with numbers that float32 holds exactly."""
    rows = np.round(8 * case.rows) / 8
    rows[:, 1:] *= np.random.default_rng(0).random(rows[:, 1:].shape) < 0.6
    rows[1, 1:] = 0.0
    return replace(case, rows=rows)


def in_each_container(case: Case) -> CaseFamily:
    return only(*(replace(_sparse_enough(case), container=name) for name in containers.OTHERS))


def weighted(cases: list[Case], *patterns: list[float]) -> CaseFamily:
    """Each pattern of sample weights is repeated down the rows."""
    pairs = product(patterns, cases)
    found = [replace(case, sample_weight=np.resize(np.array(pattern, float), case.n)) for pattern, case in pairs]
    return only(*found)


def _with_step(cases: st.SearchStrategy[Case], steps: list[float]) -> st.SearchStrategy[Case]:
    return st.builds(lambda case, step: replace(case, step=step), cases, st.sampled_from(steps))


_small = strategies.well_posed(12, 3).map(from_data)
_gentle = strategies.well_posed(30, 3, min_rows=14).map(lambda data: from_data(data).in_units(0.5))

WHOLE_WEIGHTS, FRACTIONS, ZEROS = [1.0, 2.0, 3.0], [0.5, 1.7, 0.25, 2.6], [1.0, 0.0, 2.0, 1.0, 0.0]
HEAVY_WEIGHTS = [200.0, *[1.0] * 19]

ORDINARY = CaseFamily(_points(), lambda: probes(FEW_ROWS, FEW_COLUMNS, 2), 50)
SHAPES = CaseFamily(_points(7, is_tall=False), _shapes, 9)
VALUES = CaseFamily(_in_other_units(), _special_values, 15)
LARGE_LOGITS = CaseFamily(st.builds(with_logits, _points(), st.sampled_from([12, 25, 40, 120, 800, 1e5])), extremes, 15)
STEPS = CaseFamily(
    _with_step(_points(), [0.01, 1.0, 8.0]), lambda: [replace(_probe(), step=s) for s in (1, 0.01, 64)], 9
)
# Here `step` is a multiple of the threshold that the property is about.
BELOW_THRESHOLD = CaseFamily(_with_step(_small, [0.95, 0.7, 0.3, 0.05]), examples=12)
ABOVE_THRESHOLD = CaseFamily(_with_step(_small, [1.05, 1.5, 3, 10]), examples=12)
GENTLE = CaseFamily(_gentle, fit_probes, 8)
FEW_GENTLE = CaseFamily(_gentle, lambda: fit_probes()[:1], 3)
MANY_ROWS = CaseFamily(None, lambda: [spread_over(_rescaled([1, 1], [0, 0]), rows) for rows in (700, 12_001)])
UNSCALED = CaseFamily(None, lambda: [_rescaled([6, 0.6], [0, 0]), _rescaled([1, 1], [3, -2])])
WILD_SCALES = CaseFamily(
    None, lambda: [_rescaled([100, 1], [3, 0]), _rescaled([1e4, 0.1], [5, 0]), _rescaled([1, 1e-3], [0, 0])]
)
LEVERAGE = CaseFamily(None, _leverage)
HARSH = CaseFamily(
    st.one_of(
        strategies.badly_scaled(4), strategies.correlated(), strategies.unbalanced(), strategies.well_posed()
    ).map(from_data),
    lambda: WILD_SCALES.fixed() + _leverage(),
)
