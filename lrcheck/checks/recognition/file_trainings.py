"""Find the routines of a file that train."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from lrcheck.checks.cases import Unjudged
from lrcheck.checks.causes import updates
from lrcheck.checks.parts import Misbehaviour, Solver
from lrcheck.checks.recognition import solvers, variants
from lrcheck.checks.recognition.inventory import Inventory, UnreadTraining
from lrcheck.checks.recognition.solvers import Search
from lrcheck.checks.watches import Watch
from lrcheck.usercode import guessing, outline
from lrcheck.usercode.class_guessing import ClassGuesser
from lrcheck.usercode.plans import Fill, Plan
from lrcheck.usercode.roles import Role, names_another_model, roles_for
from lrcheck.usercode.routines import REQUIRED, Routine, Sighting, Slot, with_preparations

OPTIMISERS = {"minimize", "fmin", "fmin_bfgs", "fmin_cg", "fmin_tnc", "fmin_ncg", "fmin_l_bfgs_b", "fmin_powell"}
_MOST_PATHS = 5  # through one routine, by its options
_MOST_OPTIONS = 8
_NEAR_THE_OPTIMUM = 1e-4
_SIGNED_LABELS = ("label-coding.signed_formula", "label-coding.signed_labels", "label-coding.converted")


class Trainings:
    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.watched: list[tuple[Solver, Watch]] = []
        self.unread: dict[Routine, Search] = {}
        self._softmax_searches: dict[Routine, list[Search]] = {}
        candidates = (each for each in inventory.routines if each.may_iterate or each.names & OPTIMISERS)
        self._candidates = sorted(candidates, key=_ease_of_calling)

    def find_the_obvious(self) -> None:
        for routine in self._candidates:
            if self.inventory.is_logistic(routine) and self._looks_like_training(routine):
                self._try(routine)

    def find_the_rest(self) -> None:
        """Once the formulas are known, any other routine with a loop may be one."""
        for routine in self._candidates:
            may_train = self.inventory.is_logistic(routine) and self.inventory.intent(routine) not in (
                "predict",
                "hess",
            )
            if may_train or self._is_all_the_training_there_is(routine):
                self._try(routine)
        for routine, search in list(self.unread.items()):
            if self._is_open(routine):
                with self.inventory.working_on(routine):
                    self._try_harder(routine, search)

    def reached_by(self, routine: Routine) -> bool:
        """Whether the routine runs something that trains."""
        trainings = [watch.plan.routine for _, watch in self.watched]
        trainings += [
            each for each in self.unread if self.unread[each].suspects and self.inventory.intent(each) == "fit"
        ]
        loops = [watch.rule.trajectory.loop.code for _, watch in self.watched if watch.rule]
        codes = [*loops, *(each.code for each in trainings)]
        return bool(routine.names & OPTIMISERS) or any(code in routine.reach for code in codes)

    def _looks_like_training(self, routine: Routine) -> bool:
        has_settings = any({Role.STEP, Role.BUDGET} & set(roles_for(slot.name)[:1]) for slot in routine.slots)
        meant_as = self.inventory.intent(routine)
        return meant_as in ("fit", "estimator", None) or (meant_as == "grad" and has_settings)

    def _is_all_the_training_there_is(self, routine: Routine) -> bool:
        """Then a loop without a sigmoid is the file's fault, and not another model."""
        inventory = self.inventory
        if any(isinstance(part, Solver) or part.kind in ("grad", "update") for part in inventory.survey.parts):
            return False
        if any(search.suspects for search in self.unread.values()) or names_another_model(routine.name):
            return False
        return any(each.uses_a_sigmoid for each in inventory.routines) and self._looks_like_training(routine)

    def _is_open(self, routine: Routine) -> bool:
        """A helper of a training that was judged is not, and nor is a routine that only calls one."""
        for _, watch in self.watched:
            loop = watch.rule.trajectory.loop.code if watch.rule else watch.plan.routine.code
            is_related = routine.owner is None or routine.owner is watch.plan.routine.owner
            if is_related and (routine.code in watch.recording.calls or loop in routine.reach):
                return False
        return self.inventory.is_open(routine)

    def _try(self, routine: Routine) -> None:
        if routine in self.unread or not self._is_open(routine):
            return
        with self.inventory.working_on(routine):
            several = self._searches(routine, softmax=True) if self.inventory.may_be_softmax(routine) else []
            searches = several if any(search.watch for search in several) else self._searches(routine, softmax=False)
            self._softmax_searches[routine] = several
            if watches := [search.watch for search in searches if search.watch]:
                self._accept(routine, [*watches, *self._other_paths(watches)], len(watches))
            else:
                self.unread[routine] = max(
                    searches, key=lambda each: (len(each.suspects), len(each.attempts.ran), len(each.attempts))
                )

    def _searches(self, routine: Routine, softmax: bool) -> list[Search]:
        """As the file calls it, then by guessing, then on the file's own data."""
        sightings = {repr(_options(each.values)): each for each in reversed(routine.own_sightings())}
        own_calls = [*reversed(sightings.values())][:_MOST_PATHS]
        searches = [self._search(routine, each, softmax) for each in own_calls]
        if any(search.watch for search in searches):
            return searches
        guessed = self._search(routine, None, softmax)
        why = guessed.watch and updates.fault(guessed.watch)
        if guessed.watch and not why:
            return [guessed]
        searches += [
            self._credible(solvers.search(_as_it_was_called(routine, each, softmax))) for each in own_calls[:1]
        ]
        # Where the real call runs, a fault under some other call is no evidence.
        is_moot = any(search.watch or search.suspects for search in searches)
        return [*searches, replace(guessed, watch=None) if is_moot else guessed]

    def _search(self, routine: Routine, sighting: Sighting | None, softmax: bool) -> Search:
        return self._credible(solvers.search(self.inventory.plans(routine, guessing.TRAINING, sighting, softmax)))

    def _credible(self, search: Search) -> Search:
        if search.watch and search.watch.fits_by_chance:
            return replace(search, watch=None)
        if not (search.watch and (why := updates.fault(search.watch))):
            return search
        plan = search.watch.plan
        if why.key in _SIGNED_LABELS and not plan.seen:  # then the labels were our guess
            return replace(search, watch=None)
        has_modes = any(plan.routine.choices(slot.name) for slot in plan.settings)
        if self.inventory.is_another_model(plan, why) or (has_modes and why.code in ("wrong-link", "other-loss")):
            return replace(search, watch=None)
        return search

    def _other_paths(self, watches: list[Watch]) -> list[Watch]:
        """The same call with each other word that an option is compared with, such as penalty="l2"."""
        plan = watches[0].plan
        tried = {(slot, repr(value)) for watch in watches for slot, value in watch.plan.settings.items()}
        changes = [(slot, word) for slot in plan.settings for word in plan.routine.choices(slot.name)]
        changes = [
            (slot, word)
            for slot, word in changes
            if (slot, repr(word)) not in tried and slot.name not in self.inventory.fixed
        ]
        changes.sort(key=lambda change: plan.fills[change[0]].role != Role.STRENGTH)
        known, found = {_shape_of(watch) for watch in watches}, []
        for slot, word in changes[:_MOST_OPTIONS]:
            other = variants.switched_on(plan.with_settings({slot: word}), frozenset(self.inventory.fixed))
            watch = self._credible(Search(Watch.of(other))).watch
            if watch and not watch.error and (watch.rule or updates.fault(watch)) and _shape_of(watch) not in known:
                known.add(_shape_of(watch))
                found.append(watch)
        return found

    def _accept(self, routine: Routine, watches: list[Watch], own: int) -> None:
        """The first `own` runs have the settings that the file gives."""
        for index, watch in enumerate(watches):
            name = routine.name + (f" with {_differences(watch.plan, watches[0].plan)}" if index else "")
            found = [Solver(_kind(routine), name, watch.plan_as_read, watch=watch, is_main=index < own)]
            if watch.rule and (raised := variants.raised(watch.plan, frozenset(self.inventory.fixed))):
                second = replace(Watch.of(raised[0]), is_second_look=True)
                if second.rule or updates.fault(second):
                    found.append(
                        replace(found[0], plan=second.plan_as_read, variant=raised[1], watch=second, is_main=False)
                    )
            self.inventory.accept(routine, found)
            self.watched += [(solver, solver.watch) for solver in found if solver.watch]

    def _try_harder(self, routine: Routine, search: Search) -> None:
        """By the answer alone, as code that cannot run at all, or by its loops on their own."""
        meant_as = self.inventory.intent(routine)
        if not routine.preparations and (prepared := with_preparations(routine, self.inventory.routines)):
            self._try(prepared)
            if prepared in self.inventory.judged:
                self.inventory.accept(routine, [])
                return
        searches = [*self._softmax_searches[routine], search]
        if solver := next(filter(None, (_reaching_the_optimum(routine, each) for each in searches)), None):
            self.inventory.accept(routine, [solver])
        elif (plan := search.attempts.own_fault()) and meant_as in ("fit", "grad"):
            self.inventory.accept(
                routine, [Solver(_kind(routine), routine.name, plan, broken=True, watch=Watch.of(plan))]
            )
        elif not (search.suspects or search.attempts.ran) and self._try_its_loops(routine):
            self.inventory.accept(routine, [])
        elif self._seems_to_train(routine, search):
            is_strange = any(watch.trajectories for watch in search.suspects)
            self.inventory.survey.unread.append(UnreadTraining(not routine.names & OPTIMISERS, is_strange))
            self.inventory.survey.not_judged[routine.name] = self._why_unread(routine, search)

    def _try_its_loops(self, routine: Routine) -> bool:
        statement, program = routine.statement, self.inventory.program
        if routine.owner is not None or statement is None or not outline.is_function(statement):
            return False
        values = {slot: default for slot, default in routine.slots.items() if default is not REQUIRED}
        values |= next(iter(routine.own_sightings()), Sighting({})).values
        arguments = {slot.name: value for slot, value in values.items() if slot.kind == "argument"}
        loops = [Routine.of_loop(each, program) for each in program.loops_inside(statement, arguments)]
        for loop in filter(self.inventory.is_logistic, loops):
            self._try(loop)
        return any(loop in self.inventory.judged for loop in loops)

    def _seems_to_train(self, routine: Routine, search: Search) -> bool:
        if any(each.feeds_the_logits for watch in search.suspects for each in watch.trajectories):
            return True
        is_meant = self.inventory.intent(routine) == "fit" or (routine.is_loop and routine.uses_a_sigmoid)
        return is_meant and (self.inventory.has_several_classes or not names_another_model(routine.name))

    def _why_unread(self, routine: Routine, search: Search) -> str:
        if self.inventory.has_several_classes:
            search = max([*self._softmax_searches[routine], search], key=lambda each: len(each.attempts.ran))
        if not search.attempts.ran and not search.suspects:
            return search.attempts.reason(routine)
        return (
            "its updates follow no rule that lrcheck knows, and it does not end at the optimum. With its gradient in "
            "a function of its own, that could be checked"
        )


def _ease_of_calling(routine: Routine) -> tuple[int, bool, int]:
    """A class by its outermost method, which leaves it ready to predict. Functions from the innermost."""
    if routine.owner is None:
        return (2 if routine.is_loop else 1), False, len(routine.reach)
    return 0, routine.own_name not in ("fit", "train"), -len(routine.reach)


def _shape_of(watch: Watch) -> object:
    """Equal for options that make no difference to the training, such as a metric to print."""
    if (rule := watch.rule) is None:
        return updates.fault(watch) and str(updates.fault(watch))
    return rule.method, tuple(rule.shares), rule.trajectory.batch_size, rule.trajectory.loop, rule.steps is None


def _kind(routine: Routine) -> str:
    return "fit" if routine.owner is None else "estimator"


def _reaching_the_optimum(routine: Routine, search: Search) -> Solver | None:
    plans = [watch.plan for watch in search.suspects if not watch.error] or search.attempts.ran
    for plan in islice(chain(*map(solvers.with_each_reference, solvers.with_and_without_ones(plans[:6]))), 10):
        with suppress(Misbehaviour, Unjudged):
            for solver in solvers.answer_readers(Solver(_kind(routine), routine.name, plan)):
                if solvers.is_optimal_for_some_objective(solver, _NEAR_THE_OPTIMUM):
                    return solver
    return None


def _options(values: Mapping[Slot, Any]) -> dict[str, str]:
    """The settings that choose a path through the code."""
    words = {slot.name: value for slot, value in values.items() if isinstance(value, str | bool) or value is None}
    return {name: repr(value)[:30] for name, value in words.items() if roles_for(name)[:1] not in _NO_OPTIONS}


_NO_OPTIONS = ((Role.FLAG,), (Role.W,), (Role.B,), (Role.X,), (Role.Y,))


def _differences(plan: Plan, first: Plan) -> str:
    own, usual = _options(plan.settings), _options(first.settings)
    own |= {
        slot.name: f"{value:g}"
        for slot, value in variants.strengths(plan, frozenset()).items()
        if value != first.settings.get(slot)
    }
    return ", ".join(f"{name}={value}" for name, value in own.items() if usual.get(name) != value) or "other data"


def _as_it_was_called(routine: Routine, sighting: Sighting, softmax: bool) -> list[Plan]:
    fills = {slot: Fill(Role.CONSTANT, value=value) for slot, value in sighting.values.items()}
    classes = ClassGuesser(routine, guessing.TRAINING, sighting).seen_classes if softmax else None
    return (
        [Plan(routine, fills, instance=sighting.instance, seen=True, classes=classes)] if classes or not softmax else []
    )
