"""Hypothesis as a search: it proposes cases, is told how each went, and shrinks the one that fails."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import lru_cache
from queue import SimpleQueue
from typing import NamedTuple

import hypothesis
from hypothesis import Phase, configuration
from hypothesis.errors import Flaky
from hypothesis.strategies import SearchStrategy

from lrcheck.checks.cases import Case


class Score(NamedTuple):
    fails: bool = False
    hardness: float | None = None  # Hypothesis looks for cases with more


class _Failed(Exception):
    pass


class _Enough(BaseException):
    """Hypothesis has no limit on shrinking, and lets only such an exception through."""


def explore(strategy: SearchStrategy[Case], examples: int, seed: int, score: Callable[[Case], Score | None]) -> None:
    """Until `score` returns None, or Hypothesis is done. The last case that failed is then the smallest.

    Hypothesis tests do not nest, and the caller may be in one. So it gets a thread, and the user's code stays in ours.
    """
    proposals: SimpleQueue[Case | None] = SimpleQueue()
    scores: SimpleQueue[Score | None] = SimpleQueue()

    def ask(case: Case) -> None:
        proposals.put(case)
        if (answer := scores.get()) is None:
            raise _Enough
        if answer.fails:
            raise _Failed
        if answer.hardness is not None:
            hypothesis.target(answer.hardness)

    with _scratch_home(), ThreadPoolExecutor(1) as thread:
        search = thread.submit(_run, strategy, examples, seed, ask)
        search.add_done_callback(lambda _: proposals.put(None))
        try:
            while (case := proposals.get()) and (answer := score(case)):
                scores.put(answer)
        finally:
            scores.put(None)
        search.result()


def _run(strategy: SearchStrategy[Case], examples: int, seed: int, test: Callable[[Case], None]) -> None:
    settings = hypothesis.settings(
        max_examples=examples,
        phases=[Phase.generate, Phase.target, Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
        report_multiple_bugs=False,
        database=None,
        deadline=None,
        derandomize=False,
    )
    with suppress(_Failed, _Enough, Flaky):
        hypothesis.seed(seed)(settings(hypothesis.given(strategy)(test)))()


@contextmanager
def _scratch_home() -> Iterator[None]:
    """Hypothesis writes a cache even without a database, and offers no way to read where to."""
    home = vars(configuration).get("__hypothesis_home_directory")
    with tempfile.TemporaryDirectory() as scratch:
        configuration.set_hypothesis_home_dir(scratch)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(home)


@lru_cache(64)
def drawn(strategy: SearchStrategy[Case], examples: int, seed: int) -> list[Case]:
    """What `explore` proposes while nothing fails and nothing steers it. Many properties can share these."""
    cases = []

    def keep(case: Case) -> Score:
        cases.append(case)
        return Score()

    explore(strategy, examples, seed, keep)
    return cases
