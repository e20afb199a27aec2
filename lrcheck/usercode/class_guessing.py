"""The ways in which softmax code might want to be called. A real call is cut down to one class, and read as usual."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.usercode import bytecode
from lrcheck.usercode.classes import Classes
from lrcheck.usercode.guessing import Guesser, Style
from lrcheck.usercode.plans import Fill, Form, Plan
from lrcheck.usercode.roles import Role, roles_for, words
from lrcheck.usercode.routines import Slot
from lrcheck.usercode.samples import MOST_CLASSES, Sample, distinct_labels, one_hot_rows, vector_form
from lrcheck.usercode.values import numbers

USUAL_CLASSES = 3
_COUNT_NAMES = re.compile(
    r"[kc]|classes|((n|num|number|no|nb)( of)? ?)(out|class|categor|label|digit)\w*|(out|class)\w* (dim|size|num|count)"
)
# The shapes of X, of integer labels, of the weights and of the intercepts.
_SHAPES = [
    ("plain", "plain", "plain", "plain"), ("plain", "plain", "transposed", "plain"),
    ("transposed", "plain", "transposed", "column"), ("plain", "column", "plain", "row"),
    ("transposed", "row", "plain", "column"), ("plain", "column", "transposed", "column"),
    ("plain", "plain", "flat", "plain"), ("plain", "plain", "transposed flat", "plain"),
]  # fmt: skip


class _Call(NamedTuple):
    """What a real call shows."""

    number: int
    labels: tuple[Any, ...] | None
    narrowed: dict[Slot, Any]  # each value that has something for every class, cut down to one class
    forms: dict[Slot, Form | None]  # of those values; None if their shape leaves it open


@dataclass(frozen=True)
class ClassGuesser(Guesser):
    def plans(self, first: Sequence[Style] = ()) -> Iterator[Plan]:
        for plan in super().plans():
            assert plan.classes is not None
            if any(fill.invented and self._roles(slot.name)[:1] == (Role.B,) for slot, fill in plan.fills.items()):
                continue  # one number for all the intercepts changes nothing, so any code would seem to take it
            number = plan.classes.number
            counts = {slot: number for slot in plan.slots(Role.CLASSES) if self._is_a_count(slot, plan.fills[slot])}
            labels = (self._call and self._call.labels) or tuple(range(number))
            yield replace(plan.with_settings(counts), labels=labels)

    @property
    def seen_classes(self) -> Classes | None:
        return self._call and Classes(self._call.number)

    def _is_a_count(self, slot: Slot, fill: Fill) -> bool:
        return slot.name not in self.fixed and type(fill.value) is int and fill.value > 1

    def _roles(self, name: str) -> tuple[Role, ...]:
        return (Role.CLASSES,) if name not in self.known and _is_count_name(name) else super()._roles(name)

    @cached_property
    def _call(self) -> _Call | None:
        return _read_call(super()._seen_values())

    def _seen_values(self) -> dict[Slot, Any]:
        return super()._seen_values() | (self._call.narrowed if self._call else {})

    def _seen_options(self, slot: Slot, value: Any, sample: Sample | None) -> list[Fill]:
        if not (self._call and slot in self._call.forms):
            return super()._seen_options(slot, value, sample)
        form = self._call.forms[slot]
        options = [Fill(Role.B)] if np.ndim(value) == 0 else super()._seen_options(slot, value, sample)
        as_it_is = Fill(Role.CONSTANT, value=super()._seen_values()[slot])
        return [as_it_is if fill.is_setting else replace(fill, form=form) for fill in options]

    def _styles(self, seen: dict[Slot, Any], sample: Sample | None) -> Iterator[Style]:
        constants = [each for code in self.routine.reach for each in _whole_numbers(bytecode.constants(code))]
        hinted = [each for each in constants if 2 <= each <= MOST_CLASSES]
        numbers = [self._call.number] if self._call else list(dict.fromkeys([USUAL_CLASSES, *hinted]))[:3]
        widths = [sample.width] if sample and sample.width else [each + extra for each in constants for extra in (1, 0)]
        widths = list(dict.fromkeys(each for each in sorted(widths, reverse=True) if 2 <= each <= self._widest))[:4]
        models = [(None, None), (None, 0), (None, -1), *((columns, None) for columns in widths)]
        for (columns, reference), number, shapes, one_hot in product(models, numbers, _SHAPES, (False, True)):
            yield Style(shapes, columns=columns, classes=Classes(number, reference), one_hot=one_hot)


def _whole_numbers(constants: Sequence[Any]) -> list[int]:
    flat = (each for value in constants for each in (value if isinstance(value, tuple) else [value]))
    return [each for each in flat if type(each) is int]


def _is_count_name(name: str) -> bool:
    return bool(_COUNT_NAMES.fullmatch(words(name)))


def _read_call(values: dict[Slot, Any]) -> _Call | None:
    arrays = {slot: array for slot, value in values.items() if (array := numbers(value)) is not None and array.size > 1}
    roles = {slot: next(iter(roles_for(slot.name)), None) for slot in arrays}
    arrays = {slot: array for slot, array in arrays.items() if roles[slot] != Role.X}
    one_hots = {slot: rows for slot, array in arrays.items() if (rows := one_hot_rows(array)) is not None}
    found = (distinct_labels(values[slot]) for slot in arrays if roles[slot] in (Role.Y, None))
    labels = max((each for each in found if each is not None), key=len, default=None)
    counts = [
        *(rows.shape[1] for rows in one_hots.values()),
        *(value for slot, value in values.items() if _is_count_name(slot.name) and type(value) is int),
        *([] if labels is None else [len(labels)]),
        *(min(array.shape) for slot, array in arrays.items() if roles[slot] in (Role.W, Role.P) and array.ndim == 2),
    ]
    if (number := next((count for count in counts if 2 <= count <= MOST_CLASSES), None)) is None:
        return None
    call = _Call(number, tuple(labels) if labels is not None and len(labels) == number else None, {}, {})
    for slot, array in arrays.items():
        if slot in one_hots:
            call.narrowed[slot] = one_hots[slot].argmax(1)
            call.forms[slot] = Form("plain" if one_hots[slot] is array else "transposed", one_hot=True)
        elif array.size == number and roles[slot] == Role.B:
            call.narrowed[slot], call.forms[slot] = array.flat[0], vector_form(array)
        elif array.ndim == 2 and number in array.shape and min(array.shape) > 1 and _has_classes(array, roles[slot]):
            is_plain = array.shape[1] == number
            call.narrowed[slot] = array[:, 0] if is_plain else array[0]
            is_square = array.shape == (number, number)
            call.forms[slot] = None if is_square else Form("plain" if is_plain else "transposed")
    return call


def _has_classes(matrix: Array, role: Role | None) -> bool:
    """As against X under a name that says nothing."""
    return role in (Role.W, Role.P, Role.Z) or any(np.allclose(matrix.sum(axis), 1) for axis in (0, 1))
