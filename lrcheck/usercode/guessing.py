"""The ways in which a routine might want to be called, the likeliest first. Trying them is the caller's job."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from itertools import islice, permutations, product
from typing import Any, NamedTuple

import numpy as np

from lrcheck.usercode import bytecode
from lrcheck.usercode.classes import Classes
from lrcheck.usercode.importing import Absent
from lrcheck.usercode.plans import BUDGET, Fill, Form, Plan
from lrcheck.usercode.roles import DATA, Role, intent, roles_for
from lrcheck.usercode.routines import REQUIRED, Routine, Sighting, Slot
from lrcheck.usercode.samples import Sample, sample_of, vector_form
from lrcheck.usercode.values import numbers

X, Y, W, B, P, Z = Role.X, Role.Y, Role.W, Role.B, Role.P, Role.Z
TRAINING = ((X, Y), (X, Y, W), (X, Y, W, B), (Role.TABLE,), (Role.TABLE, W), (Role.PAIRS,), (Role.FEATURE, Y))
FORMULA = ((W, X, Y), (W, B, X, Y), (P, Y), (X, P, Y), (Z, Y), (X, W), (X, W, B), (Role.TABLE, W), (X, P))

INVENTED: dict[Role, Any] = {
    Role.STEP: 0.1, Role.BUDGET: BUDGET, Role.STRENGTH: 0.0, Role.TOLERANCE: 1e-12, Role.THRESHOLD: 0.5,
    Role.BATCH: 6, Role.MOMENTUM: 0.9, Role.CLASSES: 2, Role.FLAG: False, Role.PATH: "output",
}  # fmt: skip
WIDEST = 64  # a function that is fixed to more columns than this is not probed
WIDEST_TRAINING = 1024  # and nor is a loop that is fixed to more than these
_MOST_CASTINGS = 40

# The shapes of X, y and w.
_USUAL_SHAPES = [
    ("plain", "plain", "plain"), ("plain", "column", "column"), ("transposed", "row", "column"),
    ("plain", "plain", "column"), ("plain", "column", "plain"), ("transposed", "plain", "plain"),
    ("plain", "column", "row"),
]  # fmt: skip
_VECTORS = ("plain", "column", "row")
_RARE_SHAPES = [each for each in product(("plain", "transposed"), _VECTORS, _VECTORS) if each not in _USUAL_SHAPES]
_UNTOUCHED = Fill(Role.CONSTANT)
_SIGNED, _WHOLE = (-1.0, 1.0), (0, 1)


class Style(NamedTuple):
    """The forms of whatever no real call has shown."""

    shapes: tuple[str, ...] = _USUAL_SHAPES[0]
    container: str = "array"
    columns: int | None = None
    labels: tuple[Any, Any] = (0.0, 1.0)
    classes: Classes | None = None
    one_hot: bool = False

    def form(self, role: Role) -> Form | None:
        X_shape, y_shape, w_shape, b_shape = (*self.shapes, "scalar")[:4]
        is_one_hot = role == Y and self.one_hot
        by_row = X_shape if is_one_hot or (self.classes and role != Y) else y_shape
        shape = {X: X_shape, Y: by_row, P: by_row, Z: by_row, W: w_shape, B: b_shape}.get(role, "plain")
        held = {"frame": (X, Y, Role.TABLE, Role.FEATURE), "sparse": (X,)}.get(self.container, DATA)
        return Form(shape, self.container if role in held else "array", one_hot=is_one_hot)


@dataclass(frozen=True)
class Guesser:
    """`needs` lists the sets of data that a call may have. `fixed` are settings from the user, by name."""

    routine: Routine
    needs: Sequence[tuple[Role, ...]]
    sighting: Sighting | None = None
    fixed: Mapping[str, Any] = field(default_factory=dict)
    known: Mapping[str, Role] = field(default_factory=dict)  # roles that watching has shown, by name

    @property
    def trains(self) -> bool:
        return self.needs is TRAINING

    def plans(self, first: Sequence[Style] = ()) -> Iterator[Plan]:
        seen = self._seen_values()
        sample = sample_of(seen)
        castings = list(islice(self._castings(seen, sample), _MOST_CASTINGS))
        tried = set()
        styles = [*first, *self._styles(seen, sample)]
        # A rare style with the likeliest roles comes about as early as a usual one with unlikely roles.
        pairs = sorted(
            product(range(len(styles)), range(len(castings))), key=lambda pair: (pair[0] + 1) * (pair[1] + 1) ** 1.3
        )
        for rank, index in pairs:
            style, casting = styles[rank], castings[index]
            fills = {slot: _styled(fill, style) for slot, fill in casting.items()}
            labels = (sample and sample.labels) or style.labels
            key = (index, style.columns, style.classes, repr(labels), *(fill.form for fill in fills.values()))
            if key in tried:
                continue
            tried.add(key)
            instance = self.sighting and self.sighting.instance
            is_seen = sample is not None and all(fill.form for fill in casting.values() if fill.role in (X, Y, W))
            for intercept, ones in self._intercepts(fills, sample):
                plan = Plan(self.routine, fills, intercept, ones, labels, style.columns, instance, is_seen)
                plan = replace(plan, called_at=self.sighting and self.sighting.place, classes=style.classes)
                if style.columns and sample and sample.width:  # the call's own width, however X is padded
                    plan = replace(plan, columns=sample.width + (not ones))
                if features := plan.slots(Role.FEATURE):
                    plan = replace(plan, columns=len(features) + 1, ones=False)
                yield plan

    def _seen_values(self) -> dict[Slot, Any]:
        slots = self.routine.slots
        values = {slot: value for slot, value in slots.items() if slot.kind == "global" and value is not REQUIRED}
        if self.sighting:
            values = (self.sighting.values | values) | self.sighting.values
        elif not (self._lacks(X) or self._lacks(Y)):
            values = {}
        return {slot: value for slot, value in values.items() if not self._failed_to_load(slot, value)}

    def _failed_to_load(self, slot: Slot, value: Any) -> bool:
        """Whether it is named as data, but holds none."""
        roles = self._roles(slot.name)[:1]
        if roles == (W,):
            return isinstance(value, np.ndarray) and not value.size and slot.kind != "attribute"
        is_empty = isinstance(value, Absent) or (isinstance(value, list) and not value)
        is_empty = is_empty or (isinstance(value, np.ndarray) and value.size < 2)
        return roles in ((X,), (Y,)) and is_empty and not self._is_taken(slot, roles[0])

    def _lacks(self, role: Role) -> bool:
        """Whether no parameter can be meant for this role."""
        names = [slot.name for slot, default in self.routine.slots.items() if slot.kind != "global"]
        return not any(role in self._roles(name) for name in names)

    def _roles(self, name: str) -> tuple[Role, ...]:
        return (self.known[name],) if name in self.known else roles_for(name)

    def _slots(self, seen: dict[Slot, Any]) -> dict[Slot, Any]:
        slots = {
            slot: REQUIRED if self._failed_to_load(slot, value) else value for slot, value in self.routine.slots.items()
        }
        slots |= {slot: REQUIRED for slot in seen if slot.kind == "attribute"}
        if self.sighting and self.sighting.instance is not None:
            slots = {slot: default for slot, default in slots.items() if slot.kind != "constructor"}
        if self.routine.owner is None or not self.routine.program:
            return slots
        # A method may count on another to have put the data, or the weights, on the object.
        stored = {name for code in self.routine.reach for name in bytecode.operands(code, "STORE_ATTR")}
        given = {self._roles(slot.name)[:1] for slot in slots}
        for name in self.routine.own_attributes:
            roles = self._roles(name)[:1]
            is_needed = roles in ((W,), (B,)) or (
                roles in ((X,), (Y,), (P,), (Role.ROWS,), (Role.WIDTH,)) and roles not in given
            )
            if is_needed and name not in stored and not callable(getattr(self.routine.owner, name, None)):
                slots.setdefault(Slot("attribute", name), REQUIRED)
        return slots

    def _castings(self, seen: dict[Slot, Any], sample: Sample | None) -> Iterator[dict[Slot, Fill]]:
        """Each way to give every slot a role: by the names, and then doubting those that are ambiguous."""
        slots = self._slots(seen)
        options = {slot: self._options(slot, default, seen, sample) for slot, default in slots.items()}
        if not any(fill.role == Y for fills in options.values() for fill in fills):
            for fills in (
                fills for fills in options.values() if [(fill.role, fill.form) for fill in fills] == [(X, None)]
            ):
                fills += [Fill(Role.TABLE), Fill(Role.PAIRS), Fill(Role.TABLE, value=0)]
        for index, slot in enumerate(
            slot for slot, fills in options.items() if fills and fills[0].role == Role.FEATURE and not fills[0].form
        ):
            options[slot] = [Fill(Role.FEATURE, value=index)]
        yield from self._castings_of(options)
        doubted: dict[Slot, list[Fill]] = {
            slot: []
            for slot, fills in options.items()
            if len(fills) > 1 and slot not in seen and slots[slot] is REQUIRED and slot.kind != "attribute"
        }
        if doubted:
            yield from self._castings_of(options | doubted)

    def _castings_of(self, options: dict[Slot, list[Fill]]) -> Iterator[dict[Slot, Fill]]:
        unknown = [slot for slot, fills in options.items() if not fills]
        named = {slot: fills for slot, fills in options.items() if fills}
        choices = islice(product(*map(enumerate, named.values())), 10 * _MOST_CASTINGS)
        for choice in sorted(choices, key=lambda choice: sum(rank for rank, _ in choice)):
            casting = {slot: fill for slot, (_, fill) in zip(named, choice)}
            roles = [fill.role for fill in casting.values()]
            doubled = (
                slot
                for slot, (rank, fill) in zip(named, choice)
                if rank and fill.role in DATA and roles.count(fill.role) > 1
            )
            if any(slot.kind != "global" or self._roles(slot.name)[:1] not in ((X,), (Y,)) for slot in doubled):
                continue
            lacking = dict.fromkeys(tuple(role for role in need if role not in roles) for need in self.needs)
            for missing in sorted(lacking, key=lambda missing: (len(missing) != len(unknown), bool(missing))):
                if _is_coherent({*roles, *missing}):
                    for others in self._completions(unknown, missing):
                        filled = casting | others
                        yield {slot: filled[slot] for slot in options if filled[slot] is not _UNTOUCHED}

    def _completions(self, unknown: list[Slot], missing: tuple[Role, ...]) -> Iterator[dict[Slot, Fill]]:
        """The missing data in every order, and a number in each slot that is left."""
        guesses = (
            Fill(Role.CONSTANT, value=0.1, invented=True),
            Fill(Role.ROWS, invented=True),
            Fill(Role.WIDTH, value=0, invented=True),
        )
        for chosen in permutations(unknown, len(missing)):
            data = {slot: Fill(role, value=0 if role == Role.FEATURE else None) for slot, role in zip(chosen, missing)}
            rest = [slot for slot in unknown if slot not in data]
            for fills in islice(product(guesses, repeat=len(rest)), len(guesses) ** 2):
                yield data | dict(zip(rest, fills))

    def _options(self, slot: Slot, default: Any, seen: dict[Slot, Any], sample: Sample | None) -> list[Fill]:
        roles = self._roles(slot.name)
        if slot.name in self.fixed and roles[:1] not in ((X,), (Y,), (W,)):
            return [_setting(roles, self.fixed[slot.name])]
        if slot in seen:
            return self._seen_options(slot, seen[slot], sample)
        if slot.kind == "global" and default is not REQUIRED:
            return self._seen_options(slot, default, sample_of({}))
        if slot.name in self.routine.called_parameters and (default is REQUIRED or default is None):
            return self._functions_for(slot.name)
        written = self._written(slot)
        if default is not REQUIRED:
            value = default if written is REQUIRED else written
            is_data = default is None and roles[:1] in ((X,), (Y,), (W,), (B,)) and not self._is_taken(slot, roles[0])
            if is_data:
                options = [Fill(roles[0]), _setting((), None)]
                return options[::-1] if self.trains and roles[0] in (W, B) else options
            if roles[:1] == (Role.WIDTH,) or (roles[:1] == (B,) and type(value) is not bool and not self.trains):
                return [Fill(roles[0]), _setting((), value)]
            return [_setting(roles, value)]
        if written is not REQUIRED and not {*DATA, Role.ROWS, Role.WIDTH} & set(roles[:1]):
            return [_setting(roles, written)]
        if slot.kind == "attribute" and self.trains and roles[0] not in (X, Y):
            return [_UNTOUCHED, *self._unseen_fills(roles[0])[:1]]
        if roles[:1] not in ((X,), (Y,)) and (choices := self.routine.choices(slot.name)):
            return [Fill(Role.CONSTANT, value=choice, invented=True) for choice in choices[:2]]
        return [fill for role in roles for fill in self._unseen_fills(role)]

    def _functions_for(self, name: str) -> list[Fill]:
        """The file's functions that a parameter may take."""
        functions = {key: value for key, value in self.routine.scope.items() if bytecode.plain_function(value)}
        meant = [key for key in functions if key == name or intent(key) == intent(name)]
        return [Fill(Role.CONSTANT, value=functions[key]) for key in meant[:3]] or [_setting((), None)]

    def _is_taken(self, slot: Slot, role: Role) -> bool:
        """Whether an earlier slot has this role, as X has before X_val."""
        slots = list(self.routine.slots)
        earlier = slots[: slots.index(slot)] if slot in slots else slots
        return any(self._roles(other.name)[:1] == (role,) for other in earlier)

    def _unseen_fills(self, role: Role) -> list[Fill]:
        if role == Role.WIDTH:
            return [Fill(role, value=offset) for offset in (0, 1, -1)]
        if role == Role.THRESHOLD and self.trains:
            role = Role.TOLERANCE
        return [Fill(role, value=INVENTED[role], invented=True) if role in INVENTED else Fill(role)]

    def _seen_options(self, slot: Slot, value: Any, sample: Sample | None) -> list[Fill]:
        roles, array = self._roles(slot.name), numbers(value)
        as_it_is = _setting(roles, value)
        if array is not None and array.size == 1 and not isinstance(value, bool):
            changes = self.sighting is not None and slot in self.sighting.changing
            if not self.trains and (B in roles or W in roles or (changes and not roles)):
                options = [Fill(role, vector_form(value)) for role in roles or (B,) if role in (W, B)]
                return (
                    [*options, as_it_is]
                    if roles[:1] != (Role.ROWS,)
                    else [*(sample.options(slot, value) if sample else []), *options, as_it_is]
                )
        if sample is None and slot.kind == "global" and roles[:1] in ((X,), (Y,)):
            # What is left of data that did not load, or the data that an argument should have brought.
            return [Fill(roles[0]), as_it_is] if self._lacks(roles[0]) else [as_it_is, Fill(roles[0])]
        if sample is None:
            is_weights = array is not None and array.size > 1 and roles[:1] == (W,)
            return [Fill(W, vector_form(value)), as_it_is] if is_weights else [as_it_is]
        options = sample.options(slot, value)
        if not options or slot in sample.fills or options[0].role in (X, Y):
            return options or [as_it_is]
        if options[0].role == W and W not in roles:  # it may as well be a velocity, or the columns' means
            return [as_it_is, *options] if slot.kind != "argument" else [*options, as_it_is]
        return [*options, as_it_is] if options[0].role == Role.WIDTH else options

    def _written(self, slot: Slot) -> Any:
        """The constant that the file's text passes for a parameter, if any."""
        routine = self.routine
        if not routine.program or slot.kind not in ("argument", "constructor"):
            return REQUIRED
        callee = routine.owner.__name__ if slot.kind == "constructor" else routine.own_name
        position = [other for other in routine.slots if other.kind == slot.kind].index(slot)
        for call in routine.program.written_calls:
            for key in (slot.name, position):
                if call.callee == callee and key in call.constants:
                    return call.constants[key]
        return REQUIRED

    def _styles(self, seen: dict[Slot, Any], sample: Sample | None) -> Iterator[Style]:
        if sample and sample.width:
            own = [sample.width] if sample.width <= self._widest else []
            is_narrow = self.trains and sample.width <= 8
            widths = (
                [*own, None]
                if is_narrow or any(f.role == Role.FEATURE for f in sample.fills.values())
                else [None, *own]
            )
            for shapes, columns, labels in product(_USUAL_SHAPES, widths, (Style().labels, _SIGNED)):
                yield Style(shapes, "array", columns, labels)
            return
        yield from (Style(shapes) for shapes in _USUAL_SHAPES)
        yield Style(labels=_WHOLE)
        yield from (Style(shapes, labels=_SIGNED) for shapes in _USUAL_SHAPES)
        for container in ("list", "frame", "matrix"):
            yield from (Style(shapes, container) for shapes in _USUAL_SHAPES[:2])
        yield from (Style(shapes) for shapes in _RARE_SHAPES)
        yield from (Style(("flat", "plain", shape), columns=2) for shape in ("plain", "scalar"))
        for columns, shapes in product(self._widths(seen), _USUAL_SHAPES):
            yield Style(shapes, columns=columns)
        yield from (Style(container=name, columns=columns) for name in ("list", "frame") for columns in (3, 2))
        if any("sparse" in name or "csr" in name for name in self.routine.names):
            yield Style(container="sparse")
        if "torch" in self.routine.names and find_spec("torch"):
            yield from (Style(shapes, "tensor") for shapes in _USUAL_SHAPES[:2])

    def _widths(self, seen: dict[Slot, Any]) -> list[int]:
        """The numbers of weights that the code may be written for."""
        defaults = [value for value in self.routine.slots.values() if value is not REQUIRED]
        sizes = [array.size for value in [*seen.values(), *defaults] if (array := numbers(value)) is not None]
        constants = [value for code in self.routine.reach for value in bytecode.constants(code)]
        sizes += [each for value in constants for each in np.ravel(np.array(value, object)) if type(each) is int]
        hinted = [size + extra for size in sizes if 2 < size < WIDEST for extra in (0, 1)]
        # Among large numbers, only a shape such as (106,) is likelier to be a width than a count.
        shapes = [each for value in constants if isinstance(value, tuple) for each in value if type(each) is int]
        wide = [size + extra for size in shapes if WIDEST <= size < self._widest for extra in (1, 0)]
        return list(dict.fromkeys([*wide, 3, 2, 4, *hinted]))[:9]

    @property
    def _widest(self) -> int:
        return WIDEST_TRAINING if self.trains else WIDEST

    def _intercepts(self, fills: dict[Slot, Fill], sample: Sample | None) -> list[tuple[str, bool]]:
        """Where the weights hold the intercept, and whether X has the ones."""
        roles = {fill.role for fill in fills.values()}
        if B in roles:
            return [("separate", False)]
        if self.trains:
            bare = [("separate", False), ("first", False)] if W in roles else [("first", False)]
            return [(sample.ones, True)] if sample and sample.ones else bare
        if not roles & {X, Role.TABLE, Role.FEATURE, Role.PAIRS}:
            return [("first", True), ("separate", False)] if W in roles else [("first", True)]
        if W not in roles:
            return [("first", True), ("separate", False)]
        if sample and sample.ones:
            return [(sample.ones, True)]
        return [("first", True), ("first", False), ("last", False), ("last", True)]


def neighbours(plan: Plan) -> Iterator[Plan]:
    """The same call with other labels, and with its vectors in other shapes. Right code may need only that."""
    if plan.classes:
        return
    forms = {slot: fill.form for slot, fill in plan.fills.items() if fill.form and fill.role in (Y, W, P, Z)}
    vectors = {slot: form for slot, form in forms.items() if form.shape != "scalar"}
    roles = list(dict.fromkeys(plan.fills[slot].role for slot in vectors))
    other_labels = Style().labels if plan.labels[0] == -1 else _SIGNED
    for labels, *shapes in product((plan.labels, other_labels), *[_VECTORS] * len(roles)):
        chosen = dict(zip(roles, shapes))
        fills = {
            slot: replace(plan.fills[slot], form=form._replace(shape=chosen[plan.fills[slot].role]))
            for slot, form in vectors.items()
        }
        yield replace(plan, fills=plan.fills | fills, labels=labels)


def _is_coherent(roles: set[Role]) -> bool:
    """The rows come in one way only, and so do the labels."""
    joined = roles & {Role.TABLE, Role.PAIRS}
    return len(roles & {X, Role.FEATURE}) + len(joined) <= 1 and not (joined and Y in roles)


def _setting(roles: tuple[Role, ...], value: Any) -> Fill:
    return Fill(next((role for role in roles if role in INVENTED), Role.CONSTANT), value=value)


def _styled(fill: Fill, style: Style) -> Fill:
    return fill if fill.form or fill.role not in DATA else replace(fill, form=style.form(fill.role))
