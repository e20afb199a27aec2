"""The inputs that properties are tried on, and how a failing one is made small."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import hypothesis
import numpy as np
from hypothesis import configuration
from hypothesis import strategies as st

from lrcheck import strategies
from lrcheck.objective import Array, Objective, residual
from lrcheck.strategies import Data, grid


@dataclass(frozen=True, eq=False)
class Case:
    """`rows` has the column of ones first. Each row may stand for many, so large cases stay readable."""

    rows: Array
    labels: Array
    w: Array
    repeats: Array | None = None
    step: float = 0.25

    @cached_property
    def X(self) -> Array:
        return self.rows if self.repeats is None else np.repeat(self.rows, self.repeats, axis=0)

    @cached_property
    def y(self) -> Array:
        return self.labels if self.repeats is None else np.repeat(self.labels, self.repeats)

    @property
    def n(self) -> int:
        return len(self.y)

    @cached_property
    def likelihood(self) -> Objective:
        return Objective(self.rows * (2 * self.labels - 1)[:, None], None, self.repeats)

    @property
    def column_sizes(self) -> Array:
        sizes: Array = np.abs(self.rows).max(0) + ~self.rows.any(0)
        return sizes

    def in_units(self, units: Array | list[float] | float) -> Case:
        """The same logits, with the features multiplied by `units`."""
        factors = np.r_[1.0, np.ones(len(self.w) - 1) * units]
        return replace(self, rows=self.rows * factors, w=self.w / factors)

    def expanded(self) -> Case:
        return Case(self.X, self.y, self.w, None, self.step)


class Family(NamedTuple):
    strategy: st.SearchStrategy[Case] | None
    fixed: Callable[[], list[Case]] = list  # tried first, so that no seed can miss them
    examples: int = 30  # by default; a fit is costly, so its families have few


def generate(family: Family, examples: int | None, seed: int) -> list[Case]:
    cases = family.fixed()
    if family.strategy is None:
        return cases

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples or family.examples,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
        database=None,
        deadline=None,
        derandomize=False,
    )
    @hypothesis.given(family.strategy)
    def collect(case: Case) -> None:
        cases.append(case)

    # Hypothesis writes a cache even without a database, and offers no way to read where to.
    home = vars(configuration).get("__hypothesis_home_directory")
    with tempfile.TemporaryDirectory() as scratch:
        configuration.set_hypothesis_home_dir(scratch)
        try:
            collect()
        finally:
            configuration.set_hypothesis_home_dir(home)
    return cases


def shrink(case: Case, fails: Callable[[Case], bool], attempts: int) -> Case:
    """Greedily take any simpler case that still fails. This works on the user's own data too."""
    improved = True
    while improved:
        improved = False
        for simpler in _simpler(case):
            if (attempts := attempts - 1) < 0:
                return case
            if fails(simpler):
                case, improved = simpler, True
                break
    return case


def _simpler(case: Case) -> Iterator[Case]:
    count, columns = case.rows.shape
    repeats = np.ones(count, int) if case.repeats is None else case.repeats

    def with_repeats(changed: Array) -> Case:
        kept = changed > 0
        return Case(
            case.rows[kept], case.labels[kept], case.w, None if changed.max() == 1 else changed[kept], case.step
        )

    chunk = count // 2
    while chunk >= max(1, count // 16):
        for first in range(0, count, chunk):
            changed = repeats.copy()
            changed[first : first + chunk] = 0
            yield with_repeats(changed)
            if case.repeats is not None:  # fewer distinct rows, but as many in all
                changed[np.flatnonzero(changed)[0]] += case.n - changed.sum()
                yield with_repeats(changed)
        chunk //= 2
    for column in range(columns - 1, 0, -1) if columns > 2 else ():
        yield replace(case, rows=np.delete(case.rows, column, 1), w=np.delete(case.w, column))
    cut = int(repeats.max()) // 2
    while cut:
        yield with_repeats(repeats - cut * (np.arange(count) == repeats.argmax()))
        cut //= 2
    for digits in (0, 1, 2):
        if not np.array_equal(rows := _rounded(case.rows, digits), case.rows):
            yield replace(case, rows=rows)
        if not np.array_equal(w := _rounded(case.w, digits), case.w):
            yield replace(case, w=w)


def _rounded(values: Array, digits: int) -> Array:
    if values.size > 1000:
        return values
    return np.array([float(f"{value:.{digits}e}") for value in values.ravel()]).reshape(values.shape) + 0.0


def point(generator: np.random.Generator, rows: int, columns: int, on_grid: bool = True) -> Case:
    """Data and weights whose logits are moderate: from 0.5 to 4 at the most extreme row."""
    X = grid(generator, rows, columns) if on_grid else generator.normal(0.3, 1.0, (rows, columns))
    w = grid(generator, columns) if on_grid else generator.normal(size=columns)
    X[:, 0] = 1.0
    while np.abs(X @ w).max() > 4:
        w /= 2
    return Case(X, 1.0 * (generator.random(rows) < 0.5), w)


def probes(rows: int, columns: int, count: int) -> list[Case]:
    """Fixed points in general position, with both labels in unequal numbers."""
    generator = np.random.default_rng([rows, columns])
    return [
        replace(
            point(generator, rows, columns, on_grid=False),
            labels=generator.permutation(1.0 * (np.arange(rows) < 2 + i % 4)),
        )
        for i in range(count)
    ]


@st.composite
def _ordinary(draw: st.DrawFn) -> Case:
    columns = draw(st.integers(2, 5))
    return point(draw(strategies.generators()), columns + draw(st.integers(1, 10)), columns, draw(st.booleans()))


@st.composite
def _in_other_units(draw: st.DrawFn) -> Case:
    case = draw(_ordinary())
    return case.in_units([10.0 ** draw(st.integers(-3, 5)) for _ in case.w[1:]])


def with_logits(case: Case, size: float) -> Case:
    """The same weights on features stretched so that the largest logit is near `size`."""
    stretch = size / (np.abs(case.rows[:, 1:] @ case.w[1:]).max() or 1.0)
    return replace(case, rows=np.c_[case.rows[:, 0], case.rows[:, 1:] * float(f"{stretch:.1e}")])


def spread_over(case: Case, rows: int) -> Case:
    count = len(case.rows)
    return replace(case, repeats=rows // count + (np.arange(count) < rows % count))


def _shapes() -> list[Case]:
    generator = np.random.default_rng(0)
    small = [(1, 2), (1, 3), (1, 3), (2, 2), (3, 3), (3, 3), (5, 5), (2, 5), (3, 2), (8, 3), (40, 3), (5, 40), (9, 140)]
    tall = [33, 64, 65, 129, 257, 513, 1000, 1025, 2049, 4099, 10_007, 70_001]
    return [point(generator, *shape, on_grid=False) for shape in small] + [
        spread_over(probes(7, 3, 1)[0], rows) for rows in tall
    ]


def _special_values() -> list[Case]:
    case = probes(7, 3, 1)[0]
    return [
        replace(case, w=np.zeros(3)),
        replace(case, w=case.w * [1, 0, 1]),
        replace(case, labels=np.zeros(7)),
        replace(case, labels=np.ones(7)),
        replace(case, rows=case.rows * [1, 0, 1]),
        replace(case, rows=np.tile(case.rows[:1], (7, 1))),
        case.in_units([1e4, 1e-3]),
    ]


def extremes(sizes: tuple[float, ...] = (1000, 50)) -> list[Case]:
    """One row with a large logit, of either sign and with either label, beside three mild rows."""
    return [
        Case(
            np.array([[1, sign * size], [1, 1], [1, -0.5], [1, 0.5]]),
            np.array([label, 1.0, 0.0, 0.0]),
            np.array([0.0, 1.0]),
        )
        for size in sizes
        for sign, label in [(1, 0), (-1, 1), (1, 1), (-1, 0)]
    ]


def from_data(data: Data) -> Case:
    return Case(np.c_[np.ones(len(data.y)), data.X], data.y, np.zeros(data.X.shape[1] + 1))


def gentle(generator: np.random.Generator, rows: int, features: int) -> Case:
    """Overlapping classes with a clear signal, a clear intercept and columns of unequal spread."""
    X = np.round(generator.normal(size=(rows, features)) * np.linspace(1.4, 0.7, features) + 0.4, 1)
    logits = X @ generator.choice([-1.0, 0.7, 1.2], features) + 0.8
    y = generator.random(rows) < residual(-logits)
    twins = features + 1  # rows that occur with both labels, so that an optimum exists
    return from_data(Data(np.vstack([X, X[:twins]]), 1.0 * np.r_[y, ~y[:twins]]))


def fit_probes() -> list[Case]:
    return [
        gentle(np.random.default_rng(seed), rows, features)
        for seed, rows, features in [(12, 20, 3), (15, 56, 3), (45, 30, 4)]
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


def _with_step(cases: st.SearchStrategy[Case], steps: list[float]) -> st.SearchStrategy[Case]:
    return st.builds(lambda case, step: replace(case, step=step), cases, st.sampled_from(steps))


_gentle = st.builds(gentle, strategies.generators(), st.integers(12, 60), st.integers(1, 3))

ORDINARY = Family(_ordinary(), lambda: probes(7, 3, 2))
SHAPES = Family(st.builds(point, strategies.generators(), st.integers(1, 6), st.integers(2, 7)), _shapes, 9)
VALUES = Family(_in_other_units(), _special_values, 15)
LARGE_LOGITS = Family(st.builds(with_logits, _ordinary(), st.sampled_from([12, 25, 40, 120, 800, 1e5])), extremes, 15)
STEPS = Family(
    _with_step(_ordinary(), [0.01, 1.0, 8.0]), lambda: [replace(probes(7, 3, 1)[0], step=s) for s in (1, 0.01, 64)], 9
)
# Here `step` is a multiple of the threshold that the property is about.
BELOW_THRESHOLD = Family(_with_step(strategies.well_posed().map(from_data), [0.95, 0.7, 0.3, 0.05]), examples=12)
ABOVE_THRESHOLD = Family(_with_step(strategies.well_posed().map(from_data), [1.05, 1.5, 3, 10]), examples=12)
GENTLE = Family(_gentle, fit_probes, 8)
FEW_GENTLE = Family(_gentle, lambda: fit_probes()[:1], 3)
MANY_ROWS = Family(None, lambda: [spread_over(_rescaled([1, 1], [0, 0]), rows) for rows in (700, 12_001)])
UNSCALED = Family(None, lambda: [_rescaled([6, 0.6], [0, 0]), _rescaled([1, 1], [3, -2])])
WILD_SCALES = Family(
    None, lambda: [_rescaled([100, 1], [3, 0]), _rescaled([1e4, 0.1], [5, 0]), _rescaled([1, 1e-3], [0, 0])]
)
LEVERAGE = Family(None, _leverage)
HARSH = Family(
    st.one_of(
        strategies.badly_scaled(4), strategies.correlated(), strategies.unbalanced(), strategies.well_posed()
    ).map(from_data),
    lambda: WILD_SCALES.fixed() + _leverage(),
)
