"""The record of a run: every real update, and the far end of every jump."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.solvers.descent import Stretch, rises


class Points(NamedTuple):
    updates: Array
    path: Array
    losses: Array
    rises: Array  # how many there have been, up to each update


class Track:
    def __init__(self, start: Array, loss: float) -> None:
        self.now = self.rises = 0
        self.since_jump = 0  # the number of real updates at the end of the track
        self._parts = [Points(np.zeros(1), start[None], np.array([loss]), np.zeros(1))]

    def add_updates(self, stretch: Stretch) -> None:
        count, risen = len(stretch.iterates) - 1, rises(stretch.losses)
        numbers = np.arange(1.0, count + 1)
        rises_so_far = float(self.rises) + np.searchsorted(risen, numbers, "right")
        self._parts.append(Points(self.now + numbers, stretch.iterates[1:], stretch.losses[1:], rises_so_far))
        self.now, self.rises, self.since_jump = self.now + count, self.rises + len(risen), self.since_jump + count

    def add_jump(self, count: int, risen: int, w: Array, loss: float) -> None:
        self.now, self.rises, self.since_jump = self.now + count, self.rises + risen, 0
        self._parts.append(Points(*(np.array([value], float) for value in (self.now, w, loss, self.rises))))

    @property
    def points(self) -> Points:
        self._parts = [_joined(self._parts)]
        return self._parts[0]

    def recent(self, most: int) -> Points:
        """The last points that are one update apart, up to this many."""
        wanted, parts = min(most, self.since_jump + 1), list[Points]()
        for part in reversed(self._parts):
            parts.insert(0, part)
            if sum(len(each.updates) for each in parts) >= wanted:
                break
        return Points(*(column[-wanted:] for column in _joined(parts)))

    @property
    def exact_until(self) -> int:
        """The last update before the first jump."""
        updates = self.points.updates
        return int(np.count_nonzero(updates == np.arange(len(updates)))) - 1

    def weights_at(self, update: int) -> Array:
        points = self.points
        return np.array([np.interp(float(update), points.updates, column) for column in points.path.T])

    def rises_until(self, update: int) -> int:
        points = self.points
        return round(np.interp(float(update), points.updates, points.rises))


def _joined(parts: list[Points]) -> Points:
    return parts[0] if len(parts) == 1 else Points(*(np.concatenate(columns) for columns in zip(*parts)))
