"""Seeded generators, for what a test adds to a drawn problem."""

import numpy as np
from hypothesis import strategies as st


def generators():
    return st.tuples(*[st.integers(0, 99)] * 3).map(np.random.default_rng)


def grid(generator, *shape):
    """Normal values, rounded to halves."""
    return np.round(2 * generator.normal(size=shape)) / 2 + 0.0
