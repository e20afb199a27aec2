"""A plan says how to call a routine on any problem: what goes into each slot, and in which form."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from lrcheck.model.arrays import Array
from lrcheck.model.family import residual
from lrcheck.usercode.classes import Classes, softmax
from lrcheck.usercode.roles import Role, roles_for
from lrcheck.usercode.routines import CallResult, Routine, Slot
from lrcheck.usercode.source import Place
from lrcheck.usercode.values import kept

BUDGET = 25  # updates, or passes over the rows: enough to read a rule from


class CallData(Protocol):
    """A problem and weights. X has the ones first, and y counts from 0.0."""

    @property
    def X(self) -> Array: ...
    @property
    def y(self) -> Array: ...
    @property
    def w(self) -> Array: ...
    @property
    def step(self) -> float: ...


class Form(NamedTuple):
    """A vector's shape may also be "column", "row" or "scalar", and a matrix's "transposed" or "flat".

    Under softmax the weights are a matrix with one column for each class, and may be "transposed flat".
    """

    shape: str = "plain"
    container: str = "array"  # or "list", "frame", "matrix", "sparse" or "tensor"
    names: tuple[Any, ...] = ()  # a frame's own columns
    one_hot: bool = False  # labels as a matrix, with one column for each class


@dataclass(frozen=True, eq=False)
class Fill:
    role: Role
    form: Form | None = None  # None until a style decides it
    value: Any = None  # a setting's value, a feature's or a label column's index, or an offset from the width
    invented: bool = False  # a setting that the author did not give

    @property
    def is_setting(self) -> bool:
        return self.role not in _BUILDERS


@dataclass(frozen=True, eq=False)
class Plan:
    routine: Routine
    fills: dict[Slot, Fill]
    intercept: str = "first"  # where the weights hold it: or "last", or "separate"
    ones: bool = True  # whether X has a column of ones there
    labels: tuple[Any, ...] = (0.0, 1.0)
    columns: int | None = None  # the only number of weights that it runs with
    instance: Any = None
    seen: bool = False  # the forms are those of a real call
    called_at: Place | None = None  # where that call is
    classes: Classes | None = None  # for softmax
    needs_many_rows: bool = False  # on a few it makes no update, as when it drops a batch that is not full

    def has(self, role: Role) -> bool:
        return any(fill.role == role for fill in self.fills.values())

    @property
    def is_a_long_shot(self) -> bool:
        """Such as that X holds the labels, or that they come first in a table. It may prove right, but not wrong."""
        if not self.seen and any(fill.role == Role.TABLE and fill.value == 0 for fill in self.fills.values()):
            return True
        swapped = {(Role.X, Role.Y), (Role.Y, Role.X), (Role.Y, Role.FEATURE)}
        return not self.seen and any(
            (*roles_for(slot.name)[:1], fill.role) in swapped for slot, fill in self.fills.items()
        )

    def slots(self, *roles: Role) -> list[Slot]:
        return [slot for slot, fill in self.fills.items() if fill.role in roles]

    @property
    def settings(self) -> dict[Slot, Any]:
        return {slot: fill.value for slot, fill in self.fills.items() if fill.is_setting}

    def with_settings(self, values: dict[Slot, Any]) -> Plan:
        changed = {
            slot: replace(self.fills.get(slot, Fill(Role.CONSTANT)), value=value) for slot, value in values.items()
        }
        return replace(self, fills=self.fills | changed)

    @property
    def options(self) -> dict[Slot, Any]:
        """The settings, and those of an object that was handed over ready made."""
        owner = self.routine.owner
        own = {} if isinstance(owner, type) else getattr(owner, "__dict__", {})
        return {Slot("attribute", name): value for name, value in own.items()} | self.settings

    def with_lists(self) -> Plan:
        lists = {
            slot: replace(fill, form=fill.form._replace(container="list"))
            for slot, fill in self.fills.items()
            if fill.form
        }
        return replace(self, fills=self.fills | lists)

    def shortened(self) -> Plan:
        """With no count of updates above BUDGET."""
        counts = {slot: self.fills[slot].value for slot in self.slots(Role.BUDGET)}
        large = {slot: count for slot, count in counts.items() if type(count) in (int, float) and count > BUDGET}
        return self.with_settings({slot: type(count)(BUDGET) for slot, count in large.items()})

    def values(self, point: CallData) -> dict[Slot, Any]:
        """Fresh objects, so that code which changes its arguments cannot harm another call."""
        return {
            slot: kept(fill.value) if fill.is_setting else _BUILDERS[fill.role](self, fill, point)
            for slot, fill in self.fills.items()
        }

    def call(self, point: CallData) -> CallResult:
        return self.routine.invoke(self.values(point), self.instance)

    def design(self, point: CallData) -> Array:
        """X as the routine gets it, with one row for each example."""
        if not self.ones or self.intercept == "separate":
            return point.X[:, 1:]
        return np.roll(point.X, -1, 1) if self.intercept == "last" else point.X

    def weights(self, point: CallData) -> Array:
        w = self._by_column(point)
        if self.intercept == "separate":
            return w[1:]
        return np.roll(w, -1, 0) if self.intercept == "last" else w

    def intercepts(self, point: CallData) -> Array:
        return self._by_column(point)[:1].ravel()

    def _by_column(self, point: CallData) -> Array:
        return point.w.reshape(self.classes.sets, -1).T if self.classes else point.w

    def logits(self, point: CallData) -> Array:
        return self.classes.logits(point.X, point.w) if self.classes else point.X @ point.w

    def probabilities(self, point: CallData) -> Array:
        return softmax(self.logits(point)) if self.classes else residual(-self.logits(point))

    def describe_layout(self) -> list[str]:
        """How the call departs from the documented default."""
        forms = {fill.role: fill.form for fill in self.fills.values() if fill.form}
        traits = {
            "X transposed": Role.X in forms and forms[Role.X].shape == "transposed",
            "column vectors": any(form.shape in ("column", "row") for form in forms.values()),
            "no column of ones": not self.ones and self.intercept != "separate" and Role.W in forms,
            "the intercept last": self.intercept == "last",
            "labels -1 and +1": self.labels[0] == -1,
            f"{self.columns} weights": self.columns is not None,
            "one-hot labels": any(form.one_hot for form in forms.values()),
        }
        return [trait for trait, holds in traits.items() if holds]


def _shaped(values: Array, form: Form | None) -> Any:
    shape, container, names, _ = form or Form()
    if shape == "scalar":
        return values.item(0)
    if shape == "transposed":
        values = values.T
    elif shape == "transposed flat":
        values = values.T.ravel()
    elif shape != "plain":
        values = values.reshape({"column": (-1, 1), "row": (1, -1), "flat": (-1,)}[shape])
    if container == "list":
        return values.tolist()
    if container == "matrix":
        return np.asmatrix(values.copy())
    if container == "frame":
        import pandas as pd

        if values.ndim == 1:
            return pd.Series(values.copy())
        return pd.DataFrame(values.copy(), columns=names if len(names) == values.shape[1] else None)
    if container == "sparse":
        from scipy.sparse import csr_matrix

        return csr_matrix(values)
    if container == "tensor":
        import torch

        return torch.tensor(values, dtype=torch.float32)
    return values.copy()


def _labels(plan: Plan, point: CallData) -> Array:
    labels: Array = np.array(plan.labels)[point.y.astype(int)]
    return labels


def _targets(plan: Plan, fill: Fill, point: CallData) -> Any:
    if plan.classes and fill.form and fill.form.one_hot:
        return _shaped(plan.classes.one_hot(point.y), fill.form)
    return _shaped(_labels(plan, point), fill.form)


def _table(plan: Plan, fill: Fill, point: CallData) -> Any:
    X = plan.design(point)
    position = X.shape[1] if fill.value is None else fill.value
    return _shaped(np.insert(X, position, _labels(plan, point), axis=1), fill.form)


def _pairs(plan: Plan, fill: Fill, point: CallData) -> Any:
    return [(_shaped(row, fill.form), label) for row, label in zip(plan.design(point), _labels(plan, point).tolist())]


_BUILDERS: dict[Role, Callable[[Plan, Fill, CallData], Any]] = {
    Role.X: lambda plan, fill, point: _shaped(plan.design(point), fill.form),
    Role.Y: _targets,
    Role.W: lambda plan, fill, point: _shaped(plan.weights(point), fill.form),
    Role.B: lambda plan, fill, point: _shaped(plan.intercepts(point), fill.form or Form("scalar")),
    Role.P: lambda plan, fill, point: _shaped(plan.probabilities(point), fill.form),
    Role.Z: lambda plan, fill, point: _shaped(plan.logits(point), fill.form),
    Role.TABLE: _table,
    Role.PAIRS: _pairs,
    Role.FEATURE: lambda plan, fill, point: _shaped(plan.design(point)[:, fill.value], fill.form),
    Role.ROWS: lambda plan, fill, point: len(point.y),
    Role.WIDTH: lambda plan, fill, point: plan.design(point).shape[1] + (fill.value or 0),
}
