"""The rule of a run on real data, where steps and penalties can be far smaller than on the probes of `check`."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain

import numpy as np

from lrcheck.checks.watches import best_rule
from lrcheck.runs.batches import batchings, row_choices
from lrcheck.usercode import rules
from lrcheck.usercode.rules import Rule
from lrcheck.usercode.trajectories import UPDATES_READ, Trajectory

FAINT_RIDGE_GAIN = 100  # the factor by which a ridge must lower a misfit that is already within what is exact
FEWEST_EQUATIONS = 10
MOST_SEARCHED = 4  # for batches, of the candidates that write no logits


def rule_for(wholes: list[Trajectory]) -> Rule | None:
    for whole in wholes:
        if whole.feeds_the_logits and (plain := _plain(_opening(whole))):
            return plain
    rule = _best(wholes)
    if rule and rule.method == "descent" and rule.steps is not None and np.allclose(rule.steps, rule.step, atol=0):
        return replace(rule, steps=None)  # a run that explodes can only be fitted update by update
    return rule and _with_a_faint_ridge(rule)


def _best(wholes: list[Trajectory]) -> Rule | None:
    """Descent is tried by itself first, and batches are looked for only as needed: the data may be large."""
    searched = [whole for whole in wholes if whole.feeds_the_logits] or wholes[:MOST_SEARCHED]
    batched = ((whole, each) for whole in searched for each in batchings(whole, row_choices(whole)))
    hopeful = []
    for whole, each in chain(zip(wholes, wholes), batched):
        opening = _opening(each)
        rule = rules.descent(opening)
        if rule and rule.exact and (whole.feeds_the_logits or min(rule.shares.values()) > 0):
            return rule
        # An update in one line writes no logits. But most other candidates are mere sums, and not worth every rule.
        if whole.feeds_the_logits or rule or _fits_another_rule(opening):
            hopeful.append(each)
    return best_rule(hopeful)


def _opening(trajectory: Trajectory) -> Trajectory:
    return trajectory.only(np.arange(min(len(trajectory.passes), UPDATES_READ)))


def _fits_another_rule(trajectory: Trajectory) -> bool:
    if trajectory.batches:
        return trajectory.batch_size > 1 and rules.varying_descent(trajectory) is not None
    return bool(rules.newton_at_constant_step(trajectory) or rules.nesterov(trajectory))


def _plain(trajectory: Trajectory) -> Rule | None:
    """Plain descent, to rounding. That is quick to test, and tells even if a tiny step makes all updates alike."""
    shares, misfit = _fit(trajectory, [])
    is_exact = misfit <= 1e-12 * np.linalg.norm(trajectory.moves) + rules.rounding(trajectory)
    is_telling = trajectory.moves.size >= FEWEST_EQUATIONS and misfit < 1e-4 * np.linalg.norm(trajectory.moves)
    return Rule(trajectory, "descent", shares, True) if is_exact and is_telling else None


def _with_a_faint_ridge(rule: Rule) -> Rule:
    trajectory = rule.trajectory
    if rule.method != "descent" or len(rule.shares) > 1 or rule.steps is not None or not rule.exact:
        return rule
    plain = _fit(trajectory, [])[1]
    if trajectory.moves.size < FEWEST_EQUATIONS or plain < FAINT_RIDGE_GAIN * rules.rounding(trajectory):
        return rule
    shares, misfit = min((_fit(trajectory, [name]) for name in ("ridge on all", "ridge")), key=lambda fit: fit[1])
    return replace(rule, shares=shares) if FAINT_RIDGE_GAIN * misfit < plain and min(shares.values()) > 0 else rule


def _fit(trajectory: Trajectory, penalties: list[str]) -> tuple[dict[str, float], float]:
    terms = {"gradient": rules.downhill(trajectory)} | {name: rules.penalties(trajectory)[name] for name in penalties}
    design = np.column_stack([term.ravel() for term in terms.values()])
    shares = np.linalg.lstsq(design, trajectory.moves.ravel())[0]
    return dict(zip(terms, shares.tolist())), float(np.linalg.norm(design @ shares - trajectory.moves.ravel()))
