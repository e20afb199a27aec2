"""Find the routines of a file that compute a formula. Values show what is right; only intent can make a fault."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

from lrcheck.checks.cases import Unjudged
from lrcheck.checks.causes import predictions, updates
from lrcheck.checks.causes.formulas import formulas_for
from lrcheck.checks.parts import DERIVATIVES, Derivative, Misbehaviour, Part, Predictor, Solver
from lrcheck.checks.properties.derivatives import why_unlawful
from lrcheck.checks.properties.predictions import predicting_methods
from lrcheck.checks.recognition import functions
from lrcheck.checks.recognition.file_trainings import Trainings
from lrcheck.checks.recognition.functions import Recognition
from lrcheck.checks.recognition.inventory import Inventory
from lrcheck.usercode import guessing
from lrcheck.usercode.plans import Plan
from lrcheck.usercode.roles import Role, names_another_model, roles_for
from lrcheck.usercode.routines import Routine, Sighting

_KINDS = (*DERIVATIVES, "predict")
_MANY_PLANS, _FEW_PLANS = 500, 40


class Functions:
    def __init__(self, inventory: Inventory, trainings: Trainings) -> None:
        self.inventory, self.trainings = inventory, trainings
        self.callers: dict[Part, Solver] = {}  # the training in which each was seen to be called

    def find(self) -> None:
        for routine in self.inventory.routines:
            if self.inventory.is_open(routine) and self._is_candidate(routine):
                with self.inventory.working_on(routine):
                    self._try(routine)

    def _is_candidate(self, routine: Routine) -> bool:
        if routine.is_loop or self.trainings.reached_by(routine):
            return False
        methods = (each for solver, _ in self.trainings.watched for each in predicting_methods(solver))
        takes_weights = any(Role.W in roles_for(name)[:1] for name in routine.signature)
        is_checked_with_its_class = not takes_weights and any(each.code is routine.code for each in methods)
        return not is_checked_with_its_class and (self._is_promising(routine) or routine.computes)

    def _is_promising(self, routine: Routine) -> bool:
        return self.inventory.intent(routine) in _KINDS or self._shows_logistic_terms(routine)

    def _shows_logistic_terms(self, routine: Routine) -> bool:
        return routine.uses_a_sigmoid or routine.uses_a_logarithm or routine.own_name in self.inventory.named

    def _try(self, routine: Routine) -> None:
        was_called = False
        for solver, watch in self.trainings.watched:
            calls = watch.recording.calls.get(routine.code) if routine.code else None
            if calls and routine.owner in (None, watch.plan.routine.owner):
                was_called = True
                self._take_from_training(routine, routine.sighting(calls), solver)
        if routine in self.inventory.judged:
            return
        found = Recognition()
        for sighting in self._other_sightings(routine):
            found = self._recognise(
                routine, sighting, _MANY_PLANS if self._is_promising(routine) and not was_called else _FEW_PLANS
            )
            # A helper that our calls cannot match is written for something else, such as one row.
            if parts := self._right(routine, found) + ([] if was_called else self._faulty(routine, found)):
                self.inventory.accept(routine, parts)
                return
        if not was_called:
            self._note_unread(routine, found)

    def _recognise(
        self, routine: Routine, sighting: Sighting | None, most: int, is_softmax: bool | None = None
    ) -> Recognition:
        """`is_softmax` is known for a helper of a training that was watched."""
        plans = partial(self.inventory.plans, routine, guessing.FORMULA, sighting)
        several = Recognition()
        if self.inventory.may_be_softmax(routine) and is_softmax is not False:
            several = functions.recognise_softmax(routine.name, islice(plans(softmax=True), most), _KINDS)
        if several.right or is_softmax:
            return several if several.right or several.is_explained else Recognition(attempts=several.attempts)
        # Code for two classes may well run on matrices, and then looks like softmax with a slip.
        binary = functions.recognise(routine.name, plans(), _KINDS, most)
        return several if several.is_explained and self.inventory.has_a_softmax and not binary.right else binary

    def _take_from_training(self, routine: Routine, sighting: Sighting, solver: Solver) -> None:
        found = self._recognise(routine, sighting, _FEW_PLANS, bool(solver.classes))
        faulty = self._faulty(routine, found)
        why = updates.fault(solver.watch) if solver.watch else None
        if why is None:
            faulty = [part for part in faulty if part.kind == "loss"]  # right updates vouch for the rest
        elif why.key in updates.VAGUE and not solver.plan.seen:
            faulty = []  # our own guess at the layout may be to blame
        for part in self._right(routine, found) + faulty:
            part.variant, self.callers[part] = solver.variant, solver
            self.inventory.accept(routine, [part])

    def _other_sightings(self, routine: Routine) -> Iterator[Sighting | None]:
        """The file's own call, then on an object that has been trained, and then with nothing to go by."""
        yield from routine.own_sightings()[:1]
        solvers = (part for part in self.inventory.survey.parts if isinstance(part, Solver))
        trainer = next((each for each in solvers if routine.owner and each.plan.routine.owner is routine.owner), None)
        if trainer and (instance := trainer.trained_instance()) is not None:
            yield Sighting(routine.attributes(instance), instance)
        yield None

    def _right(self, routine: Routine, found: Recognition) -> list[Part]:
        return [part for part in found.right if not isinstance(part, Predictor) or routine.uses_a_sigmoid]

    def _faulty(self, routine: Routine, found: Recognition) -> list[Part]:
        """The result that is meant as a logistic regression's and fails to be, under the likeliest call."""
        suspects = found.doubtful if found.right else found.suspects
        if not suspects or names_another_model(routine.name, bool(suspects[0].classes)):
            return []
        if suspects[0].plan.seen:
            suspects = [part for part in suspects if part.plan is suspects[0].plan]
        unexplained = []
        for part in suspects:
            with suppress(Misbehaviour, Unjudged):
                verdict = self._verdict(routine, part, is_confirmed=bool(found.right))
                if verdict == "explained":
                    return [part]
                if verdict == "another model":
                    return []
                if verdict == "unexplained":
                    unexplained.append(part)
        return unexplained[:1]

    def _verdict(self, routine: Routine, part: Part, is_confirmed: bool) -> str | None:
        """None if nothing shows that the result was meant as this kind of part. `is_confirmed`: the call is right."""
        meant_as = self.inventory.intent(routine)
        is_meant = part.kind == meant_as or is_confirmed
        if isinstance(part, Predictor):
            return "explained" if is_meant and _all_named(part.plan) and self._predicts_wrongly(routine, part) else None
        assert isinstance(part, Derivative)
        if part.kind == meant_as and routine.owner is None and functions.is_unfinished(part):
            return "explained"
        if functions.is_constant(part):  # such as a flag among an object's attributes
            return None
        if not part.plan.slots(Role.W, Role.P, Role.Z):  # it has weights of its own, which we do not know
            return None
        takes_probabilities = part.plan.has(Role.P) and part.kind == meant_as == "grad"
        if not (self._shows_logistic_terms(routine) or takes_probabilities):
            return None
        if part.kind == "update" or meant_as in ("predict", "fit"):
            return None
        why = why_unlawful(part)
        if self.inventory.is_another_model(part.plan, why) or (part.kind == "loss" and not routine.uses_a_logarithm):
            return "another model"
        if why.code == "stale-state":  # the call has missed where its data or its weights come from
            return None
        if any(why == formula.cause for formula in formulas_for(part.classes)) or (
            is_meant and why.code != "unexplained"
        ):
            return "explained"
        has_training = any(isinstance(each, Solver) for each in self.inventory.survey.parts)
        is_sure_of_the_call = (
            is_confirmed or part.plan.seen or (_takes_its_data_by_name(part.plan) and not has_training)
        )
        # A loss of the probabilities and the labels alone has been tried both ways round.
        roles = sorted(fill.role for fill in part.plan.fills.values())
        is_sure_of_the_call |= roles == [Role.P, Role.Y] and len(routine.signature) == 2
        return "unexplained" if is_meant and is_sure_of_the_call and self._shows_logistic_terms(routine) else None

    def _predicts_wrongly(self, routine: Routine, part: Predictor) -> bool:
        # Without a sigmoid it may serve least squares, if the file has any.
        is_logistic = routine.uses_a_sigmoid or (self.trainings.watched and not self.inventory.has_another_model)
        if not is_logistic or (self.inventory.has_several_classes and not part.classes):
            return False
        rows = predictions.rows_for_a_function(part.plan)
        why = predictions.explain(part.value(rows), rows, "")
        return why is not None and (why.key != "wrong-predictions.no_intercept" or part.plan.has(Role.B))

    def _note_unread(self, routine: Routine, found: Recognition) -> None:
        meant_as, survey = self.inventory.intent(routine), self.inventory.survey
        if meant_as == "predict" and (plan := functions.fails_after_its_probabilities(found.attempts)):
            self.inventory.accept(routine, [Predictor("predict", routine.name, plan, broken=True)])
        if meant_as not in ("loss", "grad", "hess") or not self._shows_logistic_terms(routine):
            return
        if names_another_model(routine.name, is_softmax=True):
            return
        if plan := found.attempts.own_fault():
            self.inventory.accept(routine, [Derivative(meant_as, routine.name, plan, broken=True)])
        elif found.attempts.ran:
            survey.not_judged[routine.name] = "its result is no formula that lrcheck knows, in any layout that it tried"
        else:
            survey.not_judged[routine.name] = found.attempts.reason(routine)


def _takes_its_data_by_name(plan: Plan) -> bool:
    """A constructor may do anything with the data before a method sees them."""
    is_direct = all(slot.kind in ("argument", "global") for slot in plan.slots(Role.X, Role.Y, Role.P, Role.Z))
    return is_direct and _all_named(plan)


def _all_named(plan: Plan) -> bool:
    """Whether every role is the one that its name suggests first, and no value is our guess."""
    data = {slot: fill for slot, fill in plan.fills.items() if not fill.is_setting}
    is_guessed = any(fill.invented and fill.role == Role.CONSTANT for fill in plan.fills.values())
    return not is_guessed and all(roles_for(slot.name)[:1] == (fill.role,) for slot, fill in data.items())
