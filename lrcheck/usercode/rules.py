"""Which update rule reproduces a trajectory, and with what step and penalty."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from lrcheck.model.arrays import EPS, Array
from lrcheck.model.family import curvature, residual
from lrcheck.usercode.trajectories import Trajectory

Gradient = Callable[[Array, Array, Array], Array]  # (rows, labels, weights) -> the summed gradient
Bend = Callable[[Array, Array], Array]  # (logits, labels) -> each row's factor in the Hessian
Terms = Mapping[str, Array]  # each holds one row for each update

EXACT = 1e-8
ROUGH = 2e-4  # of how much the moves vary: room for a padded logarithm, a finite difference or float32
SPARE_EQUATIONS = 3
RIDGES = ("ridge on all", "ridge", "ridge but the last")  # the names of each penalty's terms
L1S = ("l1", "l1 on all")
_MOST_EXTRAS = 3


def true_gradient(A: Array, y: Array, w: Array) -> Array:
    gradient: Array = (residual(-A @ w) - y) @ A
    return gradient


@dataclass(frozen=True, eq=False)
class Rule:
    """Each move is the sum of the terms times their shares. For descent, the share of "gradient" is the step."""

    trajectory: Trajectory
    method: str  # "descent", "newton", "nesterov", "adam", "rmsprop", "adagrad", "scaled", "coordinate" or "proximal"
    shares: Mapping[str, float]
    exact: bool
    steps: Array | None = field(default=None)  # each update's own, where they vary

    @property
    def step(self) -> float:
        return self.shares["gradient"]

    def relative(self, term: str) -> float:
        """A term's share against that of the gradient of one batch."""
        return self.shares.get(term, 0.0) / self.step

    def strength(self, terms: tuple[str, ...]) -> float:
        """A penalty's factor on the summed loss of all the rows."""
        return sum(map(self.relative, terms)) * len(self.trajectory.design.y) / self.trajectory.batch_size

    @property
    def penalizes_intercept(self) -> bool:
        return "ridge on all" in self.shares and "ridge" not in self.shares


class TermFit(NamedTuple):
    shares: dict[str, float]
    exact: bool


def fit_terms(target: Array, needed: Terms, extras: Terms, noise: float, along_rows: bool = False) -> TermFit | None:
    """The fewest extras with which the needed terms reproduce the target: exactly, or failing that roughly.

    `along_rows`: each update's row was chosen to match its direction, so only its length is evidence.
    """
    terms = {name: np.ravel(term) for name, term in {**needed, **extras}.items()}
    sizes = {name: np.linalg.norm(term) for name, term in terms.items()}
    terms = {name: term for name, term in terms.items() if 0 < sizes[name] < np.inf}
    flat = target.ravel()
    if not needed.keys() <= terms.keys() or not np.linalg.norm(flat) < np.inf:
        return None

    def solve(names: list[str]) -> tuple[dict[str, float], float]:
        design = np.column_stack([terms[name] / sizes[name] for name in names])
        shares = np.linalg.lstsq(design, flat)[0]
        found = {name: float(share / sizes[name]) for name, share in zip(names, shares)}
        return found, float(np.linalg.norm(design @ shares - flat))

    def is_credible(shares: dict[str, float]) -> bool:
        takes_part = all(abs(shares[name]) * sizes[name] > 30 * exact for name in needed)
        leads = abs(shares[next(iter(needed))]) * sizes[next(iter(needed))] > 1e-3 * np.linalg.norm(flat)
        return takes_part and bool(leads) and 0 <= shares.get("momentum", 0) < 1 + 1e-6

    exact = EXACT * np.linalg.norm(flat) + noise
    rough = exact + ROUGH * np.linalg.norm(target - target.mean(0))
    if noise > 1e-2 * np.linalg.norm(flat) or solve(list(terms))[1] > rough:
        return None
    best = None
    optional = [name for name in terms if name not in needed]
    width = 1 if along_rows else target.shape[1]
    # An extra is chosen from several, so it must earn its place with two equations.
    room = (width * distinct_updates(target, exact) - len(needed) - SPARE_EQUATIONS) // 2
    rough_room = min((width * distinct_updates(target, rough) - len(needed) - SPARE_EQUATIONS) // 2, 1)
    # The path of a single weight is a smooth curve, which any few terms can follow.
    room = min(room, 0) if target.shape[1] == 1 else room
    for count in range(min(_MOST_EXTRAS, room) + 1):
        fits = [solve([*needed, *chosen]) for chosen in combinations(optional, count)]
        fits = [fit for fit in fits if is_credible(fit[0])]
        for shares, misfit in sorted(fits, key=lambda fit: max(fit[1], exact))[:1]:
            if misfit <= exact:
                return TermFit(shares, True)
            if misfit <= rough and best is None and count <= rough_room and (not count or min(shares.values()) > 0):
                best = TermFit(shares, False)
    return best


def distinct_updates(target: Array, tolerance: float) -> int:
    """How many the updates amount to. Along a slow, smooth run each is nearly the last one over again."""
    orders = (np.linalg.norm(np.diff(target, order, axis=0)) / 2**order for order in range(len(target)))
    return int(sum(size > 30 * tolerance for size in orders))


def rounding(trajectory: Trajectory) -> float:
    """The error that storing the weights leaves in their moves."""
    after = trajectory.after
    single = np.array_equal(after.astype(np.float32), after)
    return float(8 * (np.finfo(np.float32).eps if single else EPS) * np.linalg.norm(after))


def downhill(trajectory: Trajectory, gradient: Gradient = true_gradient, at: Array | None = None) -> Array:
    points = trajectory.before if at is None else at
    if gradient is true_gradient and trajectory.weights.softmax:
        gradient = trajectory.weights.softmax.gradient
    return -np.array([gradient(A, y, w) for (A, y), w in zip(trajectory.data(), points)])


def penalties(trajectory: Trajectory) -> dict[str, Array]:
    """The first weight has terms of its own, also where the ones were not given, as it may be meant for them."""
    w, first = trajectory.before, trajectory.firsts
    terms = {"ridge on all": -w, "ridge": -w * ~first}
    if w.shape[1] > 2:  # on two weights, these two could stand in for any constant
        terms |= {"l1 on all": -np.sign(w), "l1": -np.sign(w) * ~first}
    if not trajectory.weights.has_intercept:
        terms["ridge but the last"] = -w * ~first[::-1]
    return terms


def previous_moves(trajectory: Trajectory) -> Array | None:
    """Each update's predecessor, if none is missing."""
    if not np.array_equal(trajectory.before[1:], trajectory.after[:-1]):
        return None
    return np.vstack([np.zeros_like(trajectory.moves[:1]), trajectory.moves[:-1]])


def _successive(trajectory: Trajectory) -> Array:
    """The updates that come straight after the one before."""
    return np.flatnonzero((trajectory.before[1:] == trajectory.after[:-1]).all(1)) + 1


def descent(trajectory: Trajectory, gradient: Gradient = true_gradient, more: Terms | None = None) -> Rule | None:
    """A constant step, with any penalty, momentum or class weights. `more` are further terms that must take part."""
    slopes, extras = downhill(trajectory, gradient), penalties(trajectory)
    if trajectory.weights.has_intercept:
        extras["intercept"] = slopes * trajectory.firsts
    if gradient is true_gradient and not trajectory.weights.softmax:
        extras["class 1"] = downhill(trajectory, lambda A, y, w: true_gradient(A[y == 1], y[y == 1], w))
    needed, moves, noise = {"gradient": slopes, **(more or {})}, trajectory.moves, rounding(trajectory)
    previous = previous_moves(trajectory)
    if previous is not None and not trajectory.batches:
        found = fit_terms(moves, needed, extras | {"momentum": previous}, noise)
        return found and Rule(trajectory, "descent", *found)
    # Some updates may be missing, so a velocity is known only where one update follows another.
    along_rows = trajectory.batch_size == 1
    found = fit_terms(moves, needed, extras, noise, along_rows)
    follows = _successive(trajectory)
    if found is None and len(follows) > 2:
        needed = {name: term[follows] for name, term in needed.items()} | {"momentum": moves[follows - 1]}
        found = fit_terms(
            moves[follows], needed, {name: term[follows] for name, term in extras.items()}, noise, along_rows
        )
    return found and Rule(trajectory, "descent", *found)


def proximal_descent(trajectory: Trajectory) -> Rule | None:
    """A step, and then a soft threshold for L1, which may leave a weight at zero."""
    free, slopes = trajectory.after != 0, downhill(trajectory)
    terms = penalties(trajectory)
    ridges = {name: term for name, term in terms.items() if name in RIDGES}
    for name, shrunk in zip(L1S, (~trajectory.firsts, True)) if "l1" in terms else ():
        needed = {"gradient": slopes * free, name: -np.sign(trajectory.after) * shrunk}
        extras = {name: term * free for name, term in ridges.items()}
        if found := fit_terms(trajectory.moves * free, needed, extras, rounding(trajectory)):
            smooth = sum(found.shares.get(key, 0.0) * term for key, term in {"gradient": slopes, **ridges}.items())
            is_downhill = min(found.shares.values()) > 0
            if (
                is_downhill
                and found.exact
                and (np.abs(trajectory.before + smooth)[~free] <= found.shares[name] * (1 + 1e-6)).all()
            ):
                return Rule(trajectory, "proximal", *found)
    return None


def varying_descent(trajectory: Trajectory, gradient: Gradient = true_gradient) -> Rule | None:
    """A schedule or a line search."""
    slopes = downhill(trajectory, gradient)
    options = [{}, *({name: term} for name, term in penalties(trajectory).items())]
    rule = _update_by_update(trajectory, "descent", trajectory.moves, slopes, options)
    # Along a single row every formula points the same way, so there the steps themselves need a reason.
    return rule if rule and (trajectory.batch_size > 1 or _is_schedule(rule)) else None


class _NewtonSystem(NamedTuple):
    """(H + damping) move = -step * (gradient + ridge * w), which is linear in what is unknown."""

    images: Array  # H move
    slopes: Array
    ridges: dict[str, Array]
    dampings: dict[str, Array]
    noise: float


def _newton_system(trajectory: Trajectory, gradient: Gradient, bend: Bend | None) -> _NewtonSystem | None:
    rows = min(len(set(batch)) for batch in trajectory.batches) if trajectory.batches else trajectory.batch_size
    if trajectory.weights.softmax:
        return None
    if rows < trajectory.before.shape[1] + 2:  # the Hessian of so few rows maps anything onto them
        return None
    moves, images = trajectory.moves, []
    for (A, y), w, move in zip(trajectory.data(), trajectory.before, moves):
        factors = curvature(A @ w) if bend is None else bend(A @ w, y)
        images.append((factors * (A @ move)) @ A)
    ridges = {name: penalties(trajectory)[name] for name in ("ridge on all", "ridge")}
    dampings = {"damping on all": -moves, "damping": -moves * (np.arange(moves.shape[1]) > 0)}
    noise = rounding(trajectory) * float(np.linalg.norm(trajectory.A)) ** 2
    return _NewtonSystem(np.array(images), downhill(trajectory, gradient), ridges, dampings, noise)


def newton_at_constant_step(
    trajectory: Trajectory, gradient: Gradient = true_gradient, bend: Bend | None = None
) -> Rule | None:
    if (system := _newton_system(trajectory, gradient, bend)) is None:
        return None
    found = fit_terms(system.images, {"gradient": system.slopes}, system.ridges | system.dampings, system.noise)
    return found and Rule(trajectory, "newton", *found)


def newton_with_line_search(trajectory: Trajectory) -> Rule | None:
    if (system := _newton_system(trajectory, true_gradient, None)) is None:
        return None
    options = [{}, *(dict(pair) for pair in zip(system.ridges.items(), system.dampings.items()))]
    return _update_by_update(trajectory, "newton", system.images, system.slopes, options, system.noise)


def _update_by_update(
    trajectory: Trajectory, method: str, target: Array, slopes: Array, options: list[dict[str, Array]], noise: float = 0
) -> Rule | None:
    noise = noise or rounding(trajectory)
    clear = np.flatnonzero(np.linalg.norm(target, axis=1) > 1e3 * noise)
    for extras in options:
        directions = target[clear] / np.linalg.norm(target[clear], axis=1, keepdims=True)
        distinct = distinct_updates(directions, 1e-6)
        if distinct * (target.shape[1] - 1 - len(extras)) < SPARE_EQUATIONS:
            continue
        shares = []
        for index in clear:
            design = np.column_stack([slopes[index], *(term[index] for term in extras.values())])
            found = np.linalg.lstsq(design, target[index])[0] if np.isfinite(design).all() else None
            if (
                found is None
                or np.linalg.norm(design @ found - target[index]) > 1e-6 * np.linalg.norm(target[index]) + noise
            ):
                break
            shares.append(found)
        else:
            steps, *others = np.transpose(shares)
            relative = {name: float(np.median(each / steps) * steps[0]) for name, each in zip(extras, others)}
            if (steps > 0).all() or (steps < 0).all():
                return Rule(trajectory.only(clear), method, {"gradient": float(steps[0]), **relative}, True, steps)
    return None


def _is_schedule(rule: Rule) -> bool:
    """Whether some variable holds the steps, or they only fall, but for a fresh start with a new pass."""
    assert rule.steps is not None
    steps, passes = np.abs(rule.steps), rule.trajectory.passes
    if np.count_nonzero(np.diff(steps) > 1e-6 * steps[1:]) <= (1 if len(steps) > 9 else 0) and len(steps) > 6:
        return True
    for key, value in passes[0].after.items():
        for states in ([each.before for each in passes], [each.after for each in passes]) if value.size == 1 else ():
            series = np.array([state.get(key, np.array(np.nan)).ravel()[0] for state in states])
            if np.allclose(series, steps, rtol=1e-5, atol=0):
                return True
    return False


def coordinate_descent(trajectory: Trajectory) -> Rule | None:
    """Each weight's step sees those that have moved already."""
    index, first = np.arange(trajectory.before.shape[1]), trajectory.firsts
    orders = [index // trajectory.A.shape[1]] if trajectory.weights.softmax else [index, np.roll(index, 1)]
    for turns in (*orders, first, ~first):
        slopes = np.empty_like(trajectory.before)
        for turn in np.unique(turns):
            mixed = np.where(turns < turn, trajectory.after, trajectory.before)
            slopes[:, turns == turn] = downhill(trajectory, at=mixed)[:, turns == turn]
        noise, along_rows = rounding(trajectory), trajectory.batch_size == 1
        if found := fit_terms(trajectory.moves, {"gradient": slopes}, penalties(trajectory), noise, along_rows):
            return Rule(trajectory, "coordinate", *found)
    return None


def nesterov(trajectory: Trajectory) -> Rule | None:
    if (previous := previous_moves(trajectory)) is None:
        return None
    slopes = downhill(trajectory)
    for rate in _decay_rates(trajectory):
        ahead = downhill(trajectory, at=trajectory.before + rate * previous)
        # The same method, written for the look-ahead point itself.
        shifted = (1 + rate) * slopes - rate * np.vstack([np.zeros_like(slopes[:1]), slopes[:-1]])
        for direction in (ahead, shifted):
            needed = {"gradient": direction, "momentum": previous}
            if found := fit_terms(trajectory.moves, needed, penalties(trajectory), rounding(trajectory)):
                return Rule(trajectory, "nesterov", *found)
    return None


def adaptive(trajectory: Trajectory) -> Rule | None:
    """Adam, RMSProp and AdaGrad. Their small constant in the divisor is within what is rough."""
    if previous_moves(trajectory) is None:
        return None
    slopes, rates = downhill(trajectory), _decay_rates(trajectory)
    directions = [("adagrad", slopes / np.sqrt(np.cumsum(slopes**2, axis=0)))]
    directions += [("rmsprop", slopes / np.sqrt(_running_mean(slopes**2, rate))) for rate in rates]
    counts = np.arange(1, len(slopes) + 1)[:, None]
    for first, second in product(rates, rates):
        plain = _running_mean(slopes, first) / np.sqrt(_running_mean(slopes**2, second))
        directions += [("adam", plain * np.sqrt(1 - second**counts) / (1 - first**counts)), ("adam", plain)]
    for method, direction in directions:
        if found := fit_terms(trajectory.moves, {"gradient": direction}, {}, 1e-4 * np.linalg.norm(trajectory.moves)):
            return Rule(trajectory, method, *found)
    return None


def scaled_descent(trajectory: Trajectory) -> Rule | None:
    """AdaGrad and RMSProp with any start, rate and penalty: one over each squared step gathers the squared slopes."""
    trajectory = trajectory.fully_written()
    if (found := written_gradient(trajectory)) is None:
        return None
    terms = {"gradient": downhill(trajectory), **penalties(trajectory)}
    slopes = sum(share * terms[name] for name, share in found.shares.items()) * np.sign(found.shares["gradient"])
    steps = trajectory.moves / slopes
    if not (steps > 0).all():
        return None
    gathered, squares = (each[:, ~trajectory.firsts] for each in (steps**-2, slopes**2))
    later = _successive(trajectory)
    needed = {"earlier": gathered[later - 1], "slope": squares[later]}
    if len(later) < 3 or not fit_terms(gathered[later], needed, {"constant": np.ones_like(squares[later])}, 0.0):
        return None
    step = float(np.median(steps[0])) * abs(found.shares["gradient"])
    shares = {name: step * share / found.shares["gradient"] for name, share in found.shares.items()}
    return Rule(trajectory, "scaled", shares, found.exact, step * np.median(steps, axis=1) / np.median(steps[0]))


def written_gradient(trajectory: Trajectory) -> TermFit | None:
    """Whether some line writes the true gradient in every update, with any penalty. The intercept's may stand alone."""
    if len(trajectory.passes) < 4 or trajectory.weights.softmax:
        return None
    written = [{site: value.ravel() for site, value in each.writes} for each in trajectory.passes]
    series = [[each.get(site, np.zeros(0)) for each in written] for site in written[0]]
    slopes, extras = downhill(trajectory), penalties(trajectory)

    def find(entries: Array) -> TermFit | None:
        candidates = (np.array(each) for each in series if all(len(value) == len(entries) for value in each))
        terms = {name: term[:, entries] for name, term in extras.items()}
        fits = (fit_terms(values, {"gradient": slopes[:, entries]}, terms, 0.0) for values in candidates)
        return next((fit for fit in fits if fit and fit.exact), None)

    index = np.arange(slopes.shape[1])
    if whole := find(np.roll(index, -1) if trajectory.weights.intercept_last else index):
        return whole
    return find(index[1:]) if trajectory.weights.has_intercept and find(index[:1]) else None


def _running_mean(values: Array, rate: float) -> Array:
    lags = np.subtract.outer(np.arange(len(values)), np.arange(len(values)))
    means: Array = np.tril((1 - rate) * rate ** np.abs(lags)) @ values
    return means


def _decay_rates(trajectory: Trajectory) -> list[float]:
    scalars = [float(value) for value in trajectory.passes[0].before.values() if value.ndim == 0]
    return list(dict.fromkeys([0.9, 0.999, 0.99, *(value for value in scalars if 0.5 <= value < 1)]))[:5]


def rules(candidates: list[Trajectory]) -> Iterator[Rule]:
    """Every right formula that fits, the commonest first. Its step may still have the wrong sign."""
    sampled: list[Trajectory] = []
    for trajectory in candidates:
        yield from filter(None, [descent(trajectory.readable())])
    for trajectory in candidates:
        for sampling in trajectory.only(np.arange(min(len(trajectory.passes), 20))).samplings():
            sampled.append(sampling.readable())
            yield from filter(None, [descent(sampled[-1])])
    for trajectory in (each.readable() for each in candidates if len(each.passes) > 3 and not each.before[0].all()):
        # At a weight of zero, L1 has no one slope, and authors choose differently.
        yield from filter(None, [descent(trajectory.only(np.arange(1, len(trajectory.passes))))])
    everything = [*(trajectory.readable() for trajectory in candidates), *sampled]
    for method in (
        newton_at_constant_step,
        proximal_descent,
        varying_descent,
        newton_with_line_search,
        coordinate_descent,
        nesterov,
        adaptive,
        scaled_descent,
    ):
        yield from filter(None, map(method, everything))
