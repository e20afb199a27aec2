"""Functions, methods and loose loops as one kind of thing: something to run, with slots to fill."""

from __future__ import annotations

import ast
import builtins
import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from lrcheck.usercode import bytecode, outline
from lrcheck.usercode.importing import Absent
from lrcheck.usercode.program import LooseLoop, Program
from lrcheck.usercode.roles import Role, roles_for
from lrcheck.usercode.source import Place, Statement, is_users_class
from lrcheck.usercode.values import kept
from lrcheck.usercode.watching import Call

REQUIRED = inspect.Parameter.empty
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_LOGISTIC_NAMES = {"exp", "expit", "e", "tanh", "logaddexp", "log_expit", "softplus", "cosh", "logistic", "softmax"}
_LOGARITHMS = {"log", "log1p", "log2", "log10", "logaddexp", "log_expit", "softplus", "xlogy"}


class Slot(NamedTuple):
    kind: str  # "argument", "constructor", "attribute" or "global"
    name: str


class CallResult(NamedTuple):
    result: Any
    instance: Any = None


class Sighting(NamedTuple):
    """What a routine was given when other code called it."""

    values: dict[Slot, Any]
    instance: Any = None
    changing: frozenset[Slot] = frozenset()  # numbers that differed in a later call
    place: Place | None = None


@dataclass(eq=False)
class Routine:
    name: str
    target: Any  # a function, a method's name, or a loop's code
    code: CodeType | None  # None if it is a library's
    namespace: dict[str, Any] = field(default_factory=dict)
    owner: Any = None  # a method's class, or an instance to copy
    scope: dict[str, Any] = field(default_factory=dict)  # globals to put in place for each call
    program: Program | None = None
    statement: Statement | None = None
    local_names: frozenset[str] = frozenset()  # for a loop, those of the function that it was lifted from
    setup: tuple[CodeType, ...] = ()  # for a loop, the statements that work out its other variables from the data
    preparations: tuple[str, ...] = ()  # for a method, those that are to be called before it

    @classmethod
    def of_function(cls, function: Callable[..., Any], name: str, **context: Any) -> Routine:
        plain = bytecode.plain_function(function)
        return cls(name, function, plain and plain.__code__, plain.__globals__ if plain else {}, **context)

    @classmethod
    def of_method(cls, owner: Any, method: str, **context: Any) -> Routine:
        kind = owner if isinstance(owner, type) else type(owner)
        plain = bytecode.plain_function(inspect.getattr_static(kind, method, None))
        name = f"{kind.__name__}.{method.removeprefix(f'_{kind.__name__}')}"
        return cls(name, method, plain and plain.__code__, plain.__globals__ if plain else {}, owner, **context)

    @classmethod
    def of_loop(cls, loop: LooseLoop, program: Program) -> Routine:
        place = loop.statement.place
        name = f"the loop at line {place.line}" + ("" if place.cell is None else f" of cell {place.cell}")
        return cls(
            name,
            loop.code,
            loop.code,
            program.namespace,
            None,
            loop.variables,
            program,
            loop.statement,
            loop.local_names,
        )

    @property
    def own_name(self) -> str:
        """Without its class."""
        return self.name.rpartition(".")[2]

    @property
    def is_loop(self) -> bool:
        return isinstance(self.target, CodeType)

    @property
    def owner_class(self) -> type | None:
        return self.owner if self.owner is None or isinstance(self.owner, type) else type(self.owner)

    @property
    def place(self) -> Place | None:
        if self.is_loop and self.statement:
            return self.statement.place
        return self.code and Place.of(self.code.co_filename, self.code.co_firstlineno)

    @cached_property
    def reach(self) -> list[CodeType]:
        return bytecode.reach(self.code, self.namespace, self.owner_class, self.scope) if self.code else []

    @cached_property
    def names(self) -> set[str]:
        """Every global and attribute that it, or what it calls, mentions."""
        return {name for code in self.reach for name in code.co_names}

    @cached_property
    def own_attributes(self) -> list[str]:
        """Those that it reads from `self`."""
        return list(dict.fromkeys(name for code in self.reach for name in bytecode.attributes_of_self(code)))

    @property
    def uses_a_sigmoid(self) -> bool:
        return names_a_sigmoid(self.names)

    @property
    def uses_a_logarithm(self) -> bool:
        return bool(self.names & _LOGARITHMS)

    @property
    def uses_an_absent_package(self) -> bool:
        return any(isinstance(self.scope.get(name, self.namespace.get(name)), Absent) for name in self.names - {"plt"})

    @property
    def computes(self) -> bool:
        return any(bytecode.operands(code, "BINARY_OP") for code in self.reach)

    @property
    def may_iterate(self) -> bool:
        return bool(self.loops) or any(code.co_name in code.co_names for code in self.reach)

    @cached_property
    def called_parameters(self) -> set[str]:
        """Those that take a function, such as the gradient."""
        return outline.called_names(self.statement.node) & set(self.signature) if self.statement else set()

    @cached_property
    def loops(self) -> set[bytecode.Loop]:
        return {loop for code in self.reach for loop in bytecode.loops(code).values()}

    @cached_property
    def signature(self) -> dict[str, inspect.Parameter]:
        """Its named parameters."""
        return {name: each for name, each in self._parameters.items() if each.kind not in _VARIADIC}

    @property
    def takes_any_number(self) -> bool:
        """Of further arguments. A slot whose name starts with * goes there."""
        return any(each.kind == each.VAR_POSITIONAL for each in self._parameters.values())

    @cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        if self.is_loop:
            return {}
        return _parameters(self.target if self.owner is None else getattr(self.owner, self.target), self._takes_self)

    @cached_property
    def slots(self) -> dict[Slot, Any]:
        """All that can be filled, each with its default or REQUIRED."""
        slots = {Slot("argument", name): each.default for name, each in self.signature.items()}
        if isinstance(self.owner, type) and self._takes_self:
            parameters = _parameters(self.owner.__init__, skip_first=True)  # type: ignore[misc]
            slots |= {
                Slot("constructor", name): each.default
                for name, each in parameters.items()
                if each.kind not in _VARIADIC
            }
        if self.program:
            slots |= self._global_slots(self.program, {roles_for(slot.name)[:1] for slot in slots})
        return slots

    @cached_property
    def globals_read(self) -> list[str]:
        """The globals that it reads before it writes them, other than functions and modules."""
        first_uses: dict[str, str] = {}
        for code in (*self.setup, *self.reach):
            for each in bytecode.instructions(code):
                if each.opname.endswith(("_GLOBAL", "_NAME")) and not each.opname.startswith("IMPORT"):
                    first_uses.setdefault(each.argval, each.opname)
        return [name for name, use in first_uses.items() if use.startswith("LOAD") and not self._is_fixture(name)]

    @cached_property
    def shared(self) -> list[str]:
        """The globals that may hold its data or its weights."""
        operations = ("LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_NAME", "STORE_NAME")
        names = dict.fromkeys(name for code in self.reach for name in bytecode.operands(code, *operations))
        return [name for name in names if not self._is_fixture(name) or name in self._assigned]

    @cached_property
    def _assigned(self) -> set[str]:
        return {name for code in self.reach for name in bytecode.operands(code, "STORE_GLOBAL", "STORE_NAME")}

    def mentions(self, name: str) -> bool:
        """Whether any line reads a variable or an attribute of this name."""
        lines = (line for code in self.reach for line in bytecode.line_effects(code).values())
        return any(name in line.mentions or name in line.attributes for line in lines)

    def choices(self, name: str) -> list[str]:
        """The strings that a variable or an attribute of this name is compared with."""
        found = []
        for code in self.reach:
            steps = bytecode.instructions(code)
            for load, constant, test in zip(steps, steps[1:], steps[2:]):
                if load.argval == name and constant.opname == "LOAD_CONST" and test.opname == "COMPARE_OP":
                    found += [constant.argval] if isinstance(constant.argval, str) else []
        return list(dict.fromkeys(found))

    def sighting(self, calls: list[Call]) -> Sighting:
        """`calls` are its first few, in order."""
        first, last = (self._slot_values(call) for call in (calls[0], calls[-1]))
        changing = {
            slot for slot, value in last.items() if isinstance(value, float) and not _same(first.get(slot), value)
        }
        place = calls[0].caller and calls[0].caller.place
        return Sighting(first if self.loops else last, self._instance(calls[0]), frozenset(changing), place)

    def own_sightings(self) -> list[Sighting]:
        """How its own file calls it."""
        if self.is_loop:
            return [Sighting({slot: value for slot, value in self.slots.items() if value is not REQUIRED})]
        groups = self.program.calls.get(self.code, []) if self.program and self.code else []
        found = [self.sighting(calls[start:]) for calls in groups for start in range(len(calls))]
        return [each for each in found if each.instance is None or type(each.instance) is self.owner]

    def attributes(self, instance: Any) -> dict[Slot, Any]:
        members = getattr(instance, "__dict__", {})
        return {Slot("attribute", name): value for name, value in members.items() if name in self.own_attributes}

    def invoke(self, values: dict[Slot, Any], instance: Any = None) -> CallResult:
        """A method runs on a copy of `instance`, or on a new one."""
        with self._globals_set(_of_kind("global", values)):
            if self.is_loop:
                for code in (*self.setup, self.target):
                    exec(code, self.namespace)
                return CallResult(None)
            if self.owner is None:
                return CallResult(self._call(self.target, values))
            instance = self.prepare(values, instance)
            return CallResult(self.call_on(instance, values), instance)

    def prepare(self, values: dict[Slot, Any], instance: Any = None) -> Any:
        if instance is not None or not isinstance(self.owner, type):
            instance = kept(self.owner if instance is None else instance)
        elif self._takes_self:
            instance = self.owner(**_of_kind("constructor", values))
            for name in self.preparations:
                getattr(instance, name)()
        else:
            return self.owner
        for name, value in _of_kind("attribute", values).items():
            setattr(instance, name, value)
        return instance

    def call_on(self, instance: Any, values: dict[Slot, Any]) -> Any:
        with self._globals_set({}):
            return self._call(getattr(instance if self._takes_self else self.owner, self.target), values)

    def _call(self, function: Callable[..., Any], values: dict[Slot, Any]) -> Any:
        """By position as far as possible, since a decorator may pass nothing else on."""
        given, positional = _of_kind("argument", values), []
        for name, parameter in self.signature.items():
            if name not in given or parameter.kind == parameter.KEYWORD_ONLY:
                break
            positional.append(given.pop(name))
        positional += [given.pop(name) for name in list(given) if name.startswith("*")]
        return function(*positional, **given)

    @contextmanager
    def _globals_set(self, values: dict[str, Any]) -> Iterator[None]:
        if not self.program:
            yield
            return
        saved = dict(self.namespace)
        self.namespace.update(self.scope if self.namespace is self.program.namespace else {}, **values)
        try:
            yield
        finally:
            self.namespace.clear()
            self.namespace.update(saved)

    @cached_property
    def _takes_self(self) -> bool:
        """Some classes only group plain functions, which are called on the class."""
        if not isinstance(self.owner, type):
            return self.owner is not None
        member = inspect.getattr_static(self.owner, self.target, None)
        if isinstance(member, staticmethod | classmethod):
            return False
        if self.code is None:
            return True
        constructor = bytecode.plain_function(inspect.getattr_static(self.owner, "__init__"))
        usual = ("self", "this", *(constructor.__code__.co_varnames[:1] if constructor else ()))
        return bool(self.code.co_argcount) and self.code.co_varnames[0] in usual

    def _global_slots(self, program: Program, taken: set[tuple[Role, ...]]) -> dict[Slot, Any]:
        slots = {}
        inside = outline.binds(self.statement.node) if self.is_loop and self.statement else set()
        for name in self.globals_read:
            known = self.scope if self.is_loop else self.namespace
            stands_for_data = roles_for(name)[:1] in {(Role.X,), (Role.Y,)} - taken
            if name in known:
                slots[Slot("global", name)] = known[name]
            elif (
                stands_for_data
                or name in (program.bound_names | self.local_names) - inside
                or (name in inside and roles_for(name))
            ):
                slots[Slot("global", name)] = REQUIRED
        return slots

    def _is_fixture(self, name: str) -> bool:
        """A function, a module or a builtin, as against a variable."""
        value = self.scope.get(name, self.namespace.get(name, REQUIRED))
        if value is REQUIRED:
            return name.startswith("__") or hasattr(builtins, name)
        if isinstance(value, type):
            return not is_users_class(value)
        return isinstance(value, ModuleType | Absent) or (callable(value) and not is_users_class(type(value)))

    def _instance(self, call: Call) -> Any:
        takes_self = self.owner is not None and self._takes_self and self.code
        return call.arguments.get(self.code.co_varnames[0]) if takes_self and self.code else None

    def _slot_values(self, call: Call) -> dict[Slot, Any]:
        values = self.attributes(self._instance(call))
        for slot in self.slots:
            given = {"argument": call.arguments, "global": call.globals}.get(slot.kind, {})
            if slot.name in given:
                values[slot] = given[slot.name]
        return values


def routines_in(program: Program) -> list[Routine]:
    """Every function, method and loose loop of the file. Inherited methods count, if the author wrote them."""
    routines = []
    for each in program.definitions:
        context = {"scope": each.scope, "program": program, "statement": each.statement}
        if isinstance(each.value, type) and is_users_class(each.value):
            methods = dict.fromkeys(name for base in each.value.__mro__ if is_users_class(base) for name in vars(base))
            names = [name for name in methods if name == "__call__" or not name.endswith("__")]
            routines += [Routine.of_method(each.value, name, **context) for name in names]
        elif not isinstance(each.value, ModuleType):
            routines.append(Routine.of_function(each.value, each.name, **context))
    distinct = {(id(each.code), id(each.owner)): each for each in reversed(routines) if each.code}
    return [*reversed(distinct.values()), *(each for loop in program.loops for each in loop_routines(loop, program))]


def with_preparations(routine: Routine, others: list[Routine]) -> Routine | None:
    """After the methods without arguments that set up what it reads, if its class has any."""
    names = []
    for other in others:
        is_plain = other.owner is routine.owner and other.code not in routine.reach and routine.code not in other.reach
        if (
            is_plain
            and REQUIRED not in [each.default for each in other.signature.values()]
            and not other.uses_a_sigmoid
        ):
            stored = {name for code in other.reach for name in bytecode.operands(code, "STORE_ATTR")}
            names += [other.target] if stored & set(routine.own_attributes) else []
    return replace(routine, preparations=tuple(names)) if names and isinstance(routine.owner, type) else None


def loop_routines(loop: LooseLoop, program: Program) -> list[Routine]:
    """With the lines that failed before it for want of the data, if there are any; and then on its own."""
    alone = Routine.of_loop(loop, program)
    failed = [each.statement for each in program.failures if isinstance(each.error, NameError)]
    order = next((index for index, each in enumerate(program.statements) if each.node is loop.statement.node), 0)
    wanted, setup = {name for name in alone.globals_read if name not in loop.variables}, []
    for statement in reversed(program.statements[:order]):
        names = outline.binds(statement.node)
        is_data = any(roles_for(name)[:1] in ((Role.X,), (Role.Y,), (Role.W,)) for name in names)
        if statement in failed and names & wanted and not is_data and isinstance(statement.node, ast.Assign):
            setup.append(compile(ast.Module([statement.node], []), statement.filename, "exec"))
            wanted = (wanted - names) | (outline.reads(statement.node) - loop.variables.keys())
    is_derivable = all(roles_for(name) or hasattr(builtins, name) for name in wanted)
    return [replace(alone, setup=tuple(reversed(setup))), alone] if setup and is_derivable else [alone]


def _parameters(function: Any, skip_first: bool) -> dict[str, inspect.Parameter]:
    with suppress(ValueError, TypeError):  # compiled functions may have no signature
        bound = inspect.ismethod(function)
        parameters = list(inspect.signature(function if bound else bytecode.unwrapped(function)).parameters.values())
        has_self = skip_first and not bound and bool(parameters) and parameters[0].kind not in _VARIADIC
        return {each.name: each for each in parameters[has_self:]}
    return {"arguments": inspect.Parameter("arguments", inspect.Parameter.VAR_POSITIONAL)}


def _of_kind(kind: str, values: dict[Slot, Any]) -> dict[str, Any]:
    return {slot.name: value for slot, value in values.items() if slot.kind == kind}


def _same(one: Any, other: float) -> bool:
    return isinstance(one, int | float) and one == other


def names_a_sigmoid(names: Iterable[str]) -> bool:
    return any(name in _LOGISTIC_NAMES or "sigm" in name.lower() for name in names)
