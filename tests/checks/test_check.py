"""`check` on other people's code: its verdicts, its reports and its manners."""

import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import fresh_implementations as fresh
import implementations as code
import numpy as np
import pytest
from hypothesis import given, settings, strategies
from scipy.special import expit
from sklearn.datasets import load_breast_cancer

import lrcheck
from lrcheck.usercode.watching import Limit

pytest_plugins = ["pytester"]


@pytest.mark.parametrize("name", code.CORRECT)
def test_no_false_alarm(name):
    lrcheck.check(**code.CORRECT[name]).assert_ok()


@pytest.mark.parametrize("name", code.FAULTY)
def test_the_cause_is_named_once_and_its_snippet_fails(name):
    expected, parts = code.FAULTY[name]
    report = lrcheck.check(**parts)
    assert [finding.code for finding in report.findings] == [expected]
    assert not report.ok
    snippet = report.findings[0].counterexample
    assert len(snippet) < 2500
    with pytest.raises(AssertionError):
        exec(snippet, dict(parts))


@pytest.mark.parametrize("name", fresh.CORRECT)
def test_no_false_alarm_on_the_independent_set(name):
    lrcheck.check(**fresh.CORRECT[name]).assert_ok()


@pytest.mark.parametrize("name", fresh.FAULTY)
def test_faults_of_the_independent_set_get_one_cause(name):
    expected, _, parts = fresh.FAULTY[name]
    also = ["sample-weights"] if name == "estimator_sag_unscaled" else []  # a second fault, in scikit-learn itself
    assert [finding.code for finding in lrcheck.check(**parts).findings] == [expected, *also]


def test_a_snippet_passes_once_the_fault_is_fixed():
    snippet = lrcheck.check(loss=code.loss, grad=lambda w, X, y: 2 * code.grad(w, X, y)).findings[0].counterexample
    scope = {"grad": code.grad}
    exec(snippet, scope)
    assert len(scope["X"]) <= 3


def test_the_convention_is_reported():
    convention = lrcheck.check(**code.CORRECT["mean with a ridge on everything"]).convention
    assert (convention.reduction, convention.l2, convention.l2_power, convention.penalize_intercept) == (
        "mean",
        2e-4,
        1,
        True,
    )
    assert lrcheck.check(**code.CORRECT["scikit-learn"]).convention.l2 == 1


@pytest.mark.parametrize(
    ("name", "expect", "ok"),
    [("mean", "mean", True), ("mean", "sum", False), ("ridge", {"l2": 2}, True), ("ridge", {"l2": 0}, False),
     ("scikit-learn", {"l2": 0}, False), ("C-scaled", "sum", False)],
)  # fmt: skip
def test_expect_pins_a_convention(name, expect, ok):
    report = lrcheck.check(**code.CORRECT[name], expect=expect)
    assert [finding.code for finding in report.findings] == ([] if ok else ["unexpected-convention"])


def test_allow_accepts_one_code_and_hides_no_other():
    def padded(w, X, y):
        return code.textbook_loss(w, X, y, epsilon=1e-6)

    report = lrcheck.check(loss=padded, grad=code.grad, allow="clipping")
    assert report.ok
    assert [(finding.severity, finding.allowed) for finding in report.findings] == [("fragile", True)]
    report = lrcheck.check(loss=padded, grad=code.mean(code.grad), allow="clipping")
    assert [finding.code for finding in report.findings] == ["sum-vs-mean", "clipping"]
    assert not report.ok


def test_an_exception_names_the_users_line():
    def grad(w, X, y):
        raise SystemExit("done")

    assert '`raise SystemExit("done")`' in lrcheck.check(grad=grad).findings[0].message


def test_another_layout_is_found_where_the_default_cannot_run():
    report = lrcheck.check(loss=lambda w, X, y: code.loss(w, X.T, y))
    assert report.ok
    assert report.notes == ("loss runs only with X transposed, so it was called that way.",)


def test_own_data():
    X, y = load_breast_cancer(return_X_y=True)
    lrcheck.check(**code.CORRECT["sum"], data=(X[:, :8], y)).assert_ok()

    def fit(X, y):
        return code.newton(X, y) * (0.9 if len(y) == 569 else 1)

    report = lrcheck.check(fit=fit, data=(X[:, [0, 8]], y))
    assert [finding.found_by for finding in report.findings] == ["fit_on_your_data"]


def test_a_property_that_judged_nothing_is_no_pass():
    report = lrcheck.check(fit=code.newton, data=([[0.0], [1.0]], [0, 1]))
    assert report.properties["fit_on_your_data"].status == "inconclusive"
    assert not report.findings
    with pytest.raises(AssertionError, match="judged no case"):
        report.assert_ok()


def test_checks_repeat_themselves_and_leave_nothing_behind(tmp_path):
    (tmp_path / "constants.py").write_text("SIZES = [101, 7777, 3, 42, 0.125]")
    program = (
        "import lrcheck, numpy as np; {}; print(lrcheck.check("
        "grad=lambda w, X, y: X.T @ (1 / (1 + np.exp(-X @ w)) - y) * (len(y) != 9), hess=lambda w, "
        "X, y: np.random.rand(len(w), len(w))).to_json())"
    )
    outputs = {
        subprocess.run(
            [sys.executable, "-B", "-c", program.format(extra)], cwd=tmp_path, capture_output=True, check=True
        ).stdout
        for extra in ("pass", "import constants")
    }
    assert len(outputs) == 1
    assert json.loads(outputs.pop())["ok"] is False
    assert [path.name for path in tmp_path.iterdir()] == ["constants.py"]


def test_global_state_is_put_back(capsys):
    def loss(w, X, y):
        print(random.random(), np.random.rand())  # noqa: NPY002
        np.seterr(over="ignore")
        return code.loss(w, X, y)

    def state():
        return random.getstate(), np.random.get_state()[1].tolist(), np.geterr()  # noqa: NPY002

    before = state()
    assert lrcheck.check(loss=loss).ok
    assert state() == before
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("options", "cause"),
    [({}, "Nothing to check"), ({"loss": 3}, "must be a function"), ({"loss": lambda w: 0}, "too few"),
     ({"loss": code.loss, "allow": "overflw"}, "overflw"), ({"loss": code.loss, "labels": "signed"}, "signed"),
     ({"loss": code.loss, "expect": "average"}, "average")],
)  # fmt: skip
def test_bad_arguments(options, cause):
    with pytest.raises(ValueError, match=cause):
        lrcheck.check(**options)


def test_the_pytest_door(pytester):
    pytester.makepyfile("""
        import implementations as code
        from lrcheck.testing import parametrize_with_checks

        @parametrize_with_checks(loss=code.textbook_loss, expected_failures={"loss_at_large_logits": "known"})
        def test_expected(check):
            check()

        @parametrize_with_checks(loss=code.loss, expected_failures={"loss_is_logistic": "fixed since"})
        def test_stale_expectation(check):
            check()

        @parametrize_with_checks(grad=lambda w, X, y: -code.grad(w, X, y))
        def test_faulty(check):
            check()
    """)
    result = pytester.runpytest_inprocess("-p", "no:xdist")
    result.assert_outcomes(passed=16, failed=2, xfailed=1, skipped=5)
    result.stdout.fnmatch_lines(["*grad has the wrong sign*"])


def test_checks_run_in_threads():
    graders = [code.grad, lambda w, X, y: -code.grad(w, X, y)] * 2
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda grad: lrcheck.check(loss=code.loss, grad=grad), graders))
    assert [report.sound for report in reports] == [True, False] * 2


@settings(max_examples=2, deadline=None)
@given(strategies.floats(0.5, 2))
def test_a_check_runs_inside_a_hypothesis_test(factor):
    assert lrcheck.check(loss=lambda w, X, y: factor * code.loss(w, X, y), examples=7).ok


def test_the_textbook_hessian_gets_no_huge_case():
    rows = []

    def hess(w, X, y):
        rows.append(len(y))
        assert len(y) < 20_000
        p = expit(X @ w)
        return X.T @ np.diag(p * (1 - p)) @ X

    assert lrcheck.check(hess=hess).sound
    assert 500 < max(rows) < 20_000


def test_our_own_stochastic_descent_passes():
    assert lrcheck.check(fit=lambda X, y: lrcheck.fit(X, y, "sgd")).sound
    assert lrcheck.check(estimator=lrcheck.LogisticRegression(method="sgd")).sound


def test_a_slow_import_is_never_cut_short(tmp_path, monkeypatch):
    (library := tmp_path / "site-packages").mkdir()
    (library / "slow_to_load.py").write_text("def one(): return 1\ntotal = sum(one() for _ in range(1000))")
    monkeypatch.syspath_prepend(library)
    assert Limit(lines=100, seconds=-1).run(lambda: __import__("slow_to_load")).total == 1000


SETTINGS = {"shift": 0.0}


def test_a_users_variables_are_left_as_they_were():
    bias = 0.0

    def fit(X, y):
        w = np.zeros(X.shape[1])
        for _ in range(50):
            w = w - 0.01 * code.grad(w, X, y) + 0 * (bias + SETTINGS["shift"])
        return w

    assert lrcheck.check(fit=fit).sound
    assert (bias, SETTINGS) == (0.0, {"shift": 0.0})
