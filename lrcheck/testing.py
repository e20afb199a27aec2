"""The checks as pytest tests."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from lrcheck.checks.checking import Checker
from lrcheck.model.inputs import require_choice

if TYPE_CHECKING:
    import pytest


def parametrize_with_checks(
    *, expected_failures: Mapping[str, str] | None = None, **options: Any
) -> pytest.MarkDecorator:
    """Decorate `def test_mine(check): check()` to get one test for each property.

    `options` are those of `lrcheck.check`. `expected_failures` maps a property's name to the reason; such
    a test fails once the property holds. The checks run once, in the first of the tests.
    """
    import pytest  # only here: help(lrcheck) loads this module where pytest may be absent

    checker, expected = Checker(**options), expected_failures or {}
    names, report = [each.name for each in checker.checks], cache(checker.run)
    for name in expected:
        require_choice("property in expected_failures", name, names)

    def run(name: str) -> None:
        __tracebackhide__ = True
        verdict = report().properties[name]
        if verdict.status == "skipped":
            pytest.skip(verdict.detail)
        if verdict.status == "allowed":
            pytest.xfail(verdict.detail)
        if verdict.status != "passed":
            raise AssertionError(f"{name} {verdict.status}:\n{verdict.detail}")

    def parameter(name: str) -> Any:
        check: Callable[[], None] = partial(run, name)
        marks = [pytest.mark.xfail(reason=expected[name], strict=True)] if name in expected else []
        return pytest.param(check, id=name, marks=marks)

    return pytest.mark.parametrize("check", [parameter(name) for name in names])
