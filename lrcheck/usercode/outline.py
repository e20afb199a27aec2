"""What a file's text shows before it runs: which statements matter, and what its calls pass."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from lrcheck.usercode.source import Statement

DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
LOOPS = (ast.For, ast.While)
_CHANGING_METHODS = {"append", "extend", "insert", "update", "sort", "pop", "remove", "fit", "resize", "fill"}


def flattened(statements: list[Statement], main: bool) -> list[Statement]:
    """With the block under `if __name__ == "__main__"` brought to the top level, or else left out."""
    flat = []
    for statement in statements:
        node = statement.node
        is_main_block = isinstance(node, ast.If) and reads(node.test) == {"__name__"}
        if is_main_block and not main:
            continue
        if isinstance(node, ast.If | ast.With | ast.Try) and (is_main_block or _only_wraps_a_loop(node)):
            inner = [*_openings(node), *node.body]
            flat += flattened([Statement(each, statement.filename) for each in inner], main)
        else:
            flat.append(statement)
    return flat


def _only_wraps_a_loop(node: ast.stmt) -> bool:
    """Taken apart, it sets up what its loop needs even if the file that it opens is missing."""
    return not isinstance(node, ast.If) and any(loops_within(node))


def _openings(node: ast.stmt) -> list[ast.stmt]:
    items = [item for item in node.items if item.optional_vars] if isinstance(node, ast.With) else []
    return [ast.copy_location(ast.Assign([item.optional_vars], item.context_expr), node) for item in items]  # type: ignore[list-item]


def reads(node: ast.AST) -> set[str]:
    """The names that it takes from outside itself."""
    names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Store)}
    for each in ast.walk(node):
        if isinstance(each, ast.AugAssign) and isinstance(each.target, ast.Name):
            names.add(each.target.id)
    if isinstance(node, ast.ClassDef):
        return set().union(*map(reads, [*node.body, *node.bases, *node.decorator_list]))
    if isinstance(node, ast.FunctionDef):
        shared = {name for each in ast.walk(node) if isinstance(each, ast.Global) for name in each.names}
        own = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}.union(*map(binds, node.body))
        names -= own - shared - reads(node.args)
    return names


def binds(node: ast.AST) -> set[str]:
    if isinstance(node, DEFINITIONS):
        return {node.name}
    if isinstance(node, IMPORTS):
        return {alias.asname or alias.name.partition(".")[0] for alias in node.names}
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return {node.id}
    return set().union(*map(binds, ast.iter_child_nodes(node)))


def _changes(node: ast.AST) -> set[str]:
    """The names whose objects it may change in place."""
    changed: set[str] = set()
    for each in () if isinstance(node, DEFINITIONS) else ast.walk(node):
        if isinstance(each, ast.Attribute | ast.Subscript) and not isinstance(each.ctx, ast.Load):
            changed |= reads(each.value)
        elif isinstance(each, ast.Call) and isinstance(each.func, ast.Attribute):
            in_place = any(keyword.arg == "inplace" for keyword in each.keywords)
            if in_place or each.func.attr in _CHANGING_METHODS:
                changed |= reads(each.func.value)
    return changed


def needed(statements: list[Statement], local_names: set[str]) -> list[Statement]:
    """The definitions, the loops that compute, the uses of the author's own code, and all that these depend on.

    `local_names` are imported from the author's other files. The rest of a file, such as its plots, its
    downloads and its comparison with a library, never runs.
    """
    nodes = [statement.node for statement in statements]
    definitions = [each for node in nodes for each in ast.walk(node) if isinstance(each, DEFINITIONS)]
    own = local_names | {each.name for each in definitions}
    wanted = set().union(*map(reads, definitions))
    kept = []
    for statement in reversed(statements):
        node = statement.node
        names = binds(node) | _changes(node)
        uses_own_code = any(_callee(call) in own or reads(call.func) & own for call in _calls(node))
        if names & (wanted | own | {"*"}) or uses_own_code or computes_in_a_loop(node) or _is_future(node):
            kept.append(statement)
            wanted |= reads(node)
    return kept[::-1]


def computes_in_a_loop(node: ast.AST) -> bool:
    """Whether it is a loop that carries a value from one pass to the next, as training must."""
    if not isinstance(node, LOOPS):
        return False
    assignments = [each for each in ast.walk(node) if isinstance(each, ast.Assign | ast.AugAssign)]
    assigned = set().union(*(binds(each) | _changes(each) for each in assignments))
    steps = any(isinstance(each, ast.Attribute) and each.attr == "step" for each in ast.walk(node))
    return steps or any(reads(each) & assigned for each in assignments)


def is_function(statement: Statement) -> bool:
    return isinstance(statement.node, ast.FunctionDef)


def called_names(node: ast.AST) -> set[str]:
    return {call.func.id for call in _calls(node) if isinstance(call.func, ast.Name)}


def loops_within(node: ast.stmt) -> Iterator[ast.stmt]:
    """The outermost computing loops of a statement, also under `with`, `if` and `try`."""
    if computes_in_a_loop(node):
        yield node
    elif not isinstance(node, DEFINITIONS):
        for inner in ast.iter_child_nodes(node):
            if isinstance(inner, ast.stmt):
                yield from loops_within(inner)


class WrittenCall(NamedTuple):
    """The arguments of a call that are plain constants in the text, by position or by keyword."""

    callee: str
    constants: dict[int | str, Any]


def written_calls(statements: list[Statement]) -> list[WrittenCall]:
    nodes = [statement.node for statement in statements]
    constants: dict[str, Any] = {}
    for each in (each for node in nodes for each in ast.walk(node)):
        if isinstance(each, ast.Assign) and isinstance(target := each.targets[0], ast.Name):
            with suppress(ValueError):
                constants.setdefault(target.id, _constant(each.value, constants))
    found = []
    for call in (call for node in nodes for call in _calls(node)):
        arguments: dict[int | str, ast.expr] = dict(enumerate(call.args))
        arguments.update({keyword.arg: keyword.value for keyword in call.keywords if keyword.arg})
        values = {}
        for key, argument in arguments.items():
            with suppress(ValueError):
                values[key] = _constant(argument, constants)
        found.append(WrittenCall(_callee(call), values))
    return found


def _constant(node: ast.expr, known: dict[str, Any]) -> Any:
    if isinstance(node, ast.Name) and node.id in known:
        return known[node.id]
    if isinstance(node, ast.Constant):
        return node.value
    raise ValueError("not a constant")


def _calls(node: ast.AST) -> Iterator[ast.Call]:
    return (each for each in ast.walk(node) if isinstance(each, ast.Call))


def _callee(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


def _is_future(node: ast.AST) -> bool:
    return isinstance(node, ast.ImportFrom) and node.module == "__future__"
