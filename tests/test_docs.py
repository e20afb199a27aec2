"""The manual's code runs, its output is real, and its tables are complete."""

import ast
import re
import runpy
import subprocess
import sys
from pathlib import Path

import implementations as code
import pytest

from lrcheck.checks.causes.words import CODES
from lrcheck.checks.checking import Checker

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
LAYERS = ["cli", "testing estimator", "comparison", "bench", "runs", "checks", "diagnosis", "usercode",
          "fitting", "reference", "solvers", "tables", "strategies datasets plots", "model", "results"]  # fmt: skip


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples(page, tmp_path):
    (tmp_path / "test_page.py").write_text(source := "\n".join(blocks(page, "python")))
    runner = ["-m", "pytest", "-p", "no:xdist"] * ("def test_" in source)
    result = subprocess.run([sys.executable, *runner, "test_page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("transcript", blocks(PAGES[0], "console"), ids=lambda transcript: transcript.split()[2])
def test_the_readmes_output_is_real(transcript):
    command, output = transcript.split("\n", 1)
    result = subprocess.run([sys.executable, "-m", *command.split()[1:]], cwd=ROOT, capture_output=True, text=True)
    assert result.stdout == output


@pytest.mark.parametrize(
    ("name", "phrase"),
    [("iris_steps", "about 4,378 updates"), ("classroom_puzzle", "0.003 diverges\n  step 0.002 converges"),
     ("iris2_optimisers", "powell  accuracy 0.97")],
)  # fmt: skip
def test_examples(name, phrase, capsys):
    runpy.run_path(ROOT / "examples" / f"{name}.py")
    assert phrase in capsys.readouterr().out


def test_every_property_and_code_is_listed():
    page = (ROOT / "docs/checking.md").read_text("utf-8")
    everything = Checker(**code.CORRECT["sum"], estimator=code.Inverted(), harsh=True, data=([[0], [2]], [0, 1]))
    assert all(f"`{each.property.name}`" in page for each in everything.checks)
    assert set(re.findall(r"^\| `([a-z-]+)` \|", page.partition("## Finding codes")[2], re.MULTILINE)) == set(CODES)


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / link).exists(), f"{page.name}: {link}"


def test_imports_point_one_way():
    depth = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
    for path in ROOT.glob("lrcheck/**/*.py"):
        home = path.relative_to(ROOT / "lrcheck").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("lrcheck") and home in depth:
                for used in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert used == home or depth[used] > depth[home], f"{path} imports {used}"
