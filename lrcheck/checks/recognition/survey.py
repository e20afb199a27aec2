"""Go through a file's routines, and sort them into parts, other models' code and what cannot be judged."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from types import CodeType
from typing import Any

from lrcheck.checks.cases import Unjudged
from lrcheck.checks.causes import predictions, updates
from lrcheck.checks.causes.words import Cause
from lrcheck.checks.parts import DERIVATIVES, Derivative, Misbehaviour, Part, Predictor, Solver
from lrcheck.checks.properties.derivatives import why_unlawful
from lrcheck.checks.properties.predictions import predicting_methods
from lrcheck.checks.recognition import functions, solvers, variants
from lrcheck.checks.recognition.companions import acquaint
from lrcheck.checks.recognition.declared import Layout
from lrcheck.checks.watches import Watch
from lrcheck.usercode import guessing, outline
from lrcheck.usercode.guessing import Guesser
from lrcheck.usercode.plans import Fill, Plan
from lrcheck.usercode.program import Program
from lrcheck.usercode.roles import Role, intent, names_another_model, only_reports, roles_for
from lrcheck.usercode.routines import REQUIRED, Routine, Sighting, routines_in

SECONDS = 30.0  # for the whole search
_KINDS = (*DERIVATIVES, "predict")
_MANY_PLANS, _FEW_PLANS = 500, 40
_MOST_VARIANTS = 3
_OPTIMISERS = {"minimize", "fmin", "fmin_bfgs", "fmin_cg", "fmin_tnc", "fmin_ncg", "fmin_l_bfgs_b", "fmin_powell"}
_FIT_TOL = 1e-4


@dataclass
class Survey:
    parts: list[Part] = field(default_factory=list)
    not_judged: dict[str, str] = field(default_factory=dict)  # each name, and why
    training_unread: bool = False  # it seems to train, but no loop could be judged


class Surveyor:
    """`names` maps a part to the function that is meant as it, and `fixed` holds values for parameters."""

    def __init__(self, program: Program, names: Mapping[str, str], fixed: Mapping[str, Any], layout: Layout) -> None:
        self.program, self.fixed, self.layout = program, fixed, layout
        self.routines = routines_in(program)
        self.survey = Survey()
        self._intents = {name: "grad" if part == "loss_and_grad" else part for part, name in names.items()}
        self._deadline = time.thread_time() + SECONDS
        self._done: set[Routine] = set()
        self._watches: list[tuple[Solver, Watch]] = []
        self._unread: dict[Routine, solvers.Search] = {}
        self._groups: dict[Part, Solver] = {}  # the training in which each function was seen to be called
        words = {name.lower().replace("_", "") for each in self.routines for name in (each.name, *each.names)}
        self._has_softmax = any(mark in word for word in words for mark in ("softmax", "onehot", "multinom"))

    def run(self) -> Survey:
        for routine in self._in_training_order():
            if self._is_logistic(routine) and self._looks_like_training(routine):
                self._try_training(routine)
        for routine in self.routines:
            self._try_function(routine)
        for routine in self._in_training_order():
            may_train = self._is_logistic(routine) and self._intent(routine) not in ("predict", "hess")
            if may_train or self._is_all_the_training_there_is(routine):
                self._try_training(routine)
        for routine, search in list(self._unread.items()):
            self._try_harder(routine, search)
        parts = self.survey.parts
        parts += variants.raised_functions([each for each in parts if each not in self._groups], frozenset(self.fixed))
        order = [*DERIVATIVES, "fit", "estimator", "predict"]
        parts.sort(key=lambda part: (order.index(part.kind), bool(part.variant), part.name not in self._intents))
        acquaint(parts, self._groups)
        return self.survey

    def _intent(self, routine: Routine) -> str | None:
        own_name = routine.name.rpartition(".")[2]
        return self._intents.get(own_name) or intent(own_name)

    def _is_logistic(self, routine: Routine) -> bool:
        """Whether it, or its class, shows any sign of a sigmoid."""
        if routine.uses_a_sigmoid or routine.called_parameters or routine.name in self._intents:
            return True
        siblings = [each for each in self.routines if each.owner is not None and each.owner is routine.owner]
        return any(each.uses_a_sigmoid for each in siblings) and not names_another_model(routine.name)

    def _is_all_the_training_there_is(self, routine: Routine) -> bool:
        """Then a loop without a sigmoid is the file's fault, and not another model."""
        judged = any(isinstance(part, Solver) or part.kind in ("grad", "update") for part in self.survey.parts)
        has_sigmoid = any(each.uses_a_sigmoid for each in self.routines) or any(map(self._is_logistic, self._unread))
        alone = not judged and not any(search.suspects for search in self._unread.values())
        return has_sigmoid and alone and not names_another_model(routine.name) and self._looks_like_training(routine)

    def _looks_like_training(self, routine: Routine) -> bool:
        has_settings = any({Role.STEP, Role.BUDGET} & set(roles_for(slot.name)[:1]) for slot in routine.slots)
        return self._intent(routine) in ("fit", "estimator", None) or (self._intent(routine) == "grad" and has_settings)

    def _in_training_order(self) -> list[Routine]:
        """A class by its outermost method, which also predicts. Functions from the innermost, which are easiest to call."""

        def rank(routine: Routine) -> tuple[int, bool, int]:
            if routine.owner is None:
                return (2 if routine.is_loop else 1), False, len(routine.reach)
            return 0, routine.target not in ("fit", "train"), -len(routine.reach)

        candidates = (each for each in self.routines if each.may_iterate or each.names & _OPTIMISERS)
        return sorted((each for each in candidates if not only_reports(each.name.rpartition(".")[2])), key=rank)

    def _plans(self, routine: Routine, needs: Any, sighting: Sighting | None, **known: Role) -> Iterator[Plan]:
        overridden = any(slot.kind == "constructor" and slot.name in self.fixed for slot in routine.slots)
        guesser = Guesser(routine, needs, None if overridden else sighting, self.fixed, known)
        if self.layout.order and needs is guessing.FORMULA:
            arguments = [slot.name for slot in routine.slots if slot.kind == "argument"]
            guesser = replace(guesser, known=dict(zip(arguments, map(Role, self.layout.order))))
        plans = guesser.plans([self.layout.style])
        if (first := next(plans, None)) is not None:
            yield from [self.layout.applied_to(first)] if self.layout != Layout() else []
            yield from chain([first], plans)

    # Training

    def _try_training(self, routine: Routine) -> None:
        if routine in self._done or routine in self._unread or self._is_covered(routine) or self._is_late(routine):
            return
        sightings = _distinct(routine.own_sightings())
        searches = [self._search(routine, each) for each in sightings]
        if not any(search.watch for search in searches):
            suspected = any(search.suspects for search in searches)
            searches.append(self._search(routine, None, only_right=suspected))
        if not any(search.watch for search in searches) and sightings:
            searches.append(solvers.search([_as_it_was_called(routine, sightings[0])], lambda plan: True))
        for watch in (search.watch for search in searches if search.watch):
            self._add_training(routine, watch)
        if routine not in self._done:
            self._unread[routine] = max(
                searches, key=lambda each: (len(each.suspects), len(each.attempts.ran), len(each.attempts))
            )

    def _search(self, routine: Routine, sighting: Sighting | None, only_right: bool = False) -> solvers.Search:
        found = solvers.search(self._plans(routine, guessing.TRAINING, sighting), lambda plan: plan.seen)
        why = found.watch and updates.fault(found.watch)
        if why and (only_right or self._is_another_model(routine, why, found.watch and found.watch.plan)):
            return replace(found, watch=None)
        return found

    def _is_covered(self, routine: Routine) -> bool:
        """Whether it is a helper of a training that was judged, or only calls one."""
        for _, watch in self._watches:
            loop = watch.rule.trajectory.loop.code if watch.rule else watch.plan.routine.code
            same_class = routine.owner is None or routine.owner is watch.plan.routine.owner
            if same_class and (_among(routine.code, watch.recording.calls) or _among(loop, routine.reach)):
                return True
        return False

    def _add_training(self, routine: Routine, watch: Watch) -> None:
        self._done.add(routine)
        kind = "fit" if routine.owner is None else "estimator"
        watches = [(watch, "")]
        if watch.rule and (second := variants.raised(watch.plan, frozenset(self.fixed))):
            watches.append((Watch.of(second[0]), second[1]))
        earlier = [each.plan for _, each in self._watches if each.plan.routine is routine]
        for each, variant in watches:
            if each.rule or updates.fault(each):
                name = routine.name + (f" with {_differences(each.plan, earlier[0])}" if earlier else "")
                solver = Solver(kind, name, each.plan, variant=variant, watch=each)
                self.survey.parts.append(solver)
                self._watches.append((solver, each))

    def _try_harder(self, routine: Routine, search: solvers.Search) -> None:
        """By the answer alone, by its loops on their own, or as code that cannot run at all."""
        if routine in self._done or self._is_covered(routine) or self._is_late(routine):
            return
        kind = "fit" if routine.owner is None else "estimator"
        plans = [watch.plan for watch in search.suspects if not watch.error] or search.attempts.ran
        for plan in islice(solvers.with_and_without_ones(plans[:2]), 4):
            with suppress(Misbehaviour, Unjudged):
                for solver in solvers.answer_readers(Solver(kind, routine.name, plan)):
                    if solvers.is_optimal_for_some_ridge(solver, _FIT_TOL):
                        self.survey.parts.append(solver)
                        return
        if (broken := search.attempts.own_fault()) and self._intent(routine) in ("fit", "grad"):
            self.survey.parts.append(Solver(kind, routine.name, broken, broken=True, watch=Watch.of(broken)))
            return
        if not search.attempts.ran and self._try_its_loops(routine):
            return
        descends = any(each.feeds_the_logits for watch in search.suspects for each in watch.trajectories)
        is_meant = self._intent(routine) == "fit" or (routine.is_loop and routine.uses_a_sigmoid)
        if descends or (is_meant and (self._has_softmax or not names_another_model(routine.name))):
            self.survey.training_unread = True
            self.survey.not_judged[routine.name] = self._why_unread(routine, search)

    def _try_its_loops(self, routine: Routine) -> bool:
        statement = routine.statement
        if routine.owner is not None or routine.is_loop or statement is None or not outline.is_function(statement):
            return False
        sighting = next(iter(routine.own_sightings()), Sighting({}))
        values = {slot: default for slot, default in routine.slots.items() if default is not REQUIRED} | sighting.values
        arguments = {slot.name: value for slot, value in values.items() if slot.kind == "argument"}
        loops = [Routine.of_loop(each, self.program) for each in self.program.loops_inside(statement, arguments)]
        for loop in filter(self._is_logistic, loops):
            self._try_training(loop)
        return any(loop in self._done for loop in loops)

    def _why_unread(self, routine: Routine, search: solvers.Search) -> str:
        if self._has_softmax and not routine.name.lower().count("binary"):
            return "it seems to be a model of several classes, and lrcheck judges those of two"
        if not search.attempts.ran:
            return search.attempts.reason(routine)
        return "its updates follow no rule that lrcheck knows, and it does not end at the optimum. A function of the weights for its gradient could be checked on its own"

    # Functions

    def _try_function(self, routine: Routine) -> None:
        if (
            only_reports(routine.name.rpartition(".")[2])
            or routine in self._done
            or routine.is_loop
            or self._is_late(routine)
            or self._is_checked_with_its_class(routine)
        ):
            return
        is_meant = self._intent(routine) in _KINDS or routine.uses_a_sigmoid or routine.uses_a_logarithm
        if not (is_meant or routine.computes) or routine.names & _OPTIMISERS or self._reaches_a_training(routine):
            return
        callers = [(solver, watch) for solver, watch in self._watches if _calls(watch, routine)]
        found = functions.Findings()
        for solver, watch in callers:
            sighting = routine.sightings(watch.recording.calls[routine.code])  # type: ignore[index]
            found = functions.recognise(
                routine.name, self._plans(routine, guessing.FORMULA, sighting), _KINDS, _FEW_PLANS
            )
            for part in self._accept(routine, found, solver):
                part.variant = solver.variant
                self._groups[part] = solver
        for sighting in self._other_sightings(routine) if routine not in self._done else ():
            most = _MANY_PLANS if is_meant and not callers else _FEW_PLANS
            found = functions.recognise(routine.name, self._plans(routine, guessing.FORMULA, sighting), _KINDS, most)
            if self._accept(routine, found, None, only_right=bool(callers)):
                return
        if routine not in self._done and not callers:
            self._note_unread_function(routine, found)

    def _reaches_a_training(self, routine: Routine) -> bool:
        trainings = [watch.plan.routine for _, watch in self._watches]
        trainings += [each for each, search in self._unread.items() if search.suspects and self._intent(each) == "fit"]
        return any(_among(each.code, routine.reach) for each in trainings)

    def _is_checked_with_its_class(self, routine: Routine) -> bool:
        methods = (each for solver, _ in self._watches for each in predicting_methods(solver))
        takes_weights = any(Role.W in roles_for(slot.name)[:1] for slot in routine.slots if slot.kind == "argument")
        return not takes_weights and any(each.code is routine.code for each in methods)

    def _other_sightings(self, routine: Routine) -> Iterator[Sighting | None]:
        """The file's own call, then on an object that has been trained, and then with nothing to go by."""
        yield from routine.own_sightings()[:1]
        for solver in self.survey.parts:
            if isinstance(solver, Solver) and routine.owner is not None and solver.plan.routine.owner is routine.owner:
                if (instance := solver.trained_instance()) is not None:
                    yield Sighting(routine.attributes(instance), instance)
                    break
        yield None

    def _accept(
        self, routine: Routine, found: functions.Findings, caller: Solver | None, only_right: bool = False
    ) -> list[Part]:
        wrong = [] if only_right else found.doubtful if found.right else found.suspects
        if caller and caller.rule and caller.watch and not updates.fault(caller.watch):
            wrong = [part for part in wrong if part.kind == "loss"]  # right updates vouch for the rest
        right = [part for part in found.right if not isinstance(part, Predictor) or routine.uses_a_sigmoid]
        parts = [*right, *self._faulty(routine, wrong, is_confirmed=bool(found.right))]
        if parts:
            self._done.add(routine)
            self.survey.parts += parts
        return parts

    def _faulty(self, routine: Routine, suspects: list[Part], is_confirmed: bool) -> list[Part]:
        """The suspects that are meant as a logistic regression's, and fail to be."""
        if names_another_model(routine.name) or not suspects:
            return []
        meant_as = self._intent(routine)
        is_logistic = routine.uses_a_sigmoid or routine.uses_a_logarithm or routine.name in self._intents
        unexplained = []
        for part in suspects[:1] if suspects[0].plan.seen and not is_confirmed else suspects:
            if isinstance(part, Predictor):
                if meant_as == "predict" and self._predicts_wrongly(routine, part):
                    return [part]
                continue
            assert isinstance(part, Derivative)
            if (
                part.kind == meant_as
                and routine.owner is None
                and functions.is_constant(part)
                and not routine.names - {"np", "zeros", "shape", "size"}
            ):
                return [part]
            with suppress(Misbehaviour, Unjudged):
                takes_p = part.plan.has(Role.P) and part.kind == meant_as == "grad"
                if not (is_logistic or takes_p) or part.kind == "update" or meant_as == "predict":
                    continue
                why = why_unlawful(part)
                if self._is_another_model(routine, why, None) or (part.kind == "loss" and not routine.uses_a_logarithm):
                    return []
                if why.code == "stale-state":  # the call has missed where its data or its weights come from
                    continue
                if why.code != "unexplained":
                    return [part]
                if part.kind == meant_as or is_confirmed:
                    unexplained.append(part)
        has_training = any(isinstance(part, Solver) for part in self.survey.parts)
        confident = [
            part
            for part in unexplained
            if is_confirmed or part.plan.seen or (_all_named(part.plan) and not has_training)
        ]
        return confident[:1] if is_logistic and not self._has_softmax else []

    def _predicts_wrongly(self, routine: Routine, part: Predictor) -> bool:
        if not routine.uses_a_sigmoid or self._has_softmax:
            return False
        rows = functions.spanning_rows(part.plan)
        why = predictions.explain(part.value(rows), rows, "")
        return why is not None and (why.key != "wrong-predictions.no_intercept" or part.plan.has(Role.B))

    def _is_another_model(self, routine: Routine, why: Cause, plan: Plan | None) -> bool:
        """Whether the numbers are those of a model that the author may well have meant."""
        if why.key == "other-penalty.term" and why.measurements["name"] == "an L1 penalty":
            return why.measurements["share"] > 0
        if why.key == "row-weights.classes":
            return True
        if why.code not in ("other-loss", "wrong-link", "unexplained"):
            return False
        has_modes = plan is not None and any(routine.choices(slot.name) for slot in plan.settings)
        return self._has_softmax or names_another_model(routine.name) or (has_modes and why.code == "wrong-link")

    def _note_unread_function(self, routine: Routine, found: functions.Findings) -> None:
        is_logistic = routine.uses_a_sigmoid or routine.uses_a_logarithm
        if (
            self._intent(routine) not in ("loss", "grad", "hess")
            or not is_logistic
            or names_another_model(routine.name)
        ):
            return
        if broken := found.attempts.own_fault():
            self.survey.parts.append(Derivative(str(self._intent(routine)), routine.name, broken, broken=True))
        elif found.attempts.ran:
            self.survey.not_judged[routine.name] = (
                "its result is no formula that lrcheck knows, in any layout that it tried"
            )
        else:
            self.survey.not_judged[routine.name] = found.attempts.reason(routine)

    def _is_late(self, routine: Routine) -> bool:
        if time.thread_time() <= self._deadline:
            return False
        if routine.uses_a_sigmoid:
            self.survey.not_judged.setdefault(routine.name, f"the search of this file had used its {SECONDS:g} seconds")
        return True


def _among(code: CodeType | None, codes: Any) -> bool:
    return code is not None and code in codes


def _calls(watch: Watch, routine: Routine) -> bool:
    calls = watch.recording.calls.get(routine.code) if routine.code else None
    return bool(calls) and routine.owner in (None, watch.plan.routine.owner)


def _all_named(plan: Plan) -> bool:
    return all(roles_for(slot.name)[:1] == (fill.role,) for slot, fill in plan.fills.items() if not fill.is_setting)


def _options(values: Mapping[Any, Any]) -> dict[str, str]:
    """The settings that choose a path through the code."""
    chosen = {slot.name: value for slot, value in values.items() if isinstance(value, str | bool)}
    return {
        name: repr(value)
        for name, value in chosen.items()
        if roles_for(name)[:1] != (Role.FLAG,) and len(repr(value)) < 30
    }


def _distinct(sightings: list[Sighting]) -> list[Sighting]:
    found: dict[str, Sighting] = {}
    for each in sightings:
        found.setdefault(repr(_options(each.values)), each)
    return list(found.values())[:_MOST_VARIANTS]


def _differences(plan: Plan, first: Plan) -> str:
    own, usual = _options(plan.settings), _options(first.settings)
    return ", ".join(f"{name}={value}" for name, value in own.items() if usual.get(name) != value)


def _as_it_was_called(routine: Routine, sighting: Sighting) -> Plan:
    fills = {slot: Fill(Role.CONSTANT, value=value) for slot, value in sighting.values.items()}
    return Plan(routine, fills, instance=sighting.instance, seen=True)
