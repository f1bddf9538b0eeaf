"""The manual's examples run, and so does the demo."""

import os
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.image
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("packages/*/README.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run(script, folder, *arguments):
    environment = {name: value for name, value in os.environ.items() if name != "CL_COMPILER_TARGET"}
    command = [sys.executable, script, *arguments]
    outcome = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr
    return outcome.stdout


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_the_examples_of_a_page_run_in_order(page, tmp_path):
    text, source = page.read_text("utf-8"), ""
    for block in BLOCK.finditer(text):
        # Blank lines keep the page's line numbers in a traceback.
        source += "\n" * (text.count("\n", 0, block.start(1)) - source.count("\n")) + block[1]
    (tmp_path / "page.py").write_text(source, "utf-8")
    run("page.py", tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_demo_checks_itself_and_draws(tmp_path):
    assert run(ROOT / "examples" / "demo.py", tmp_path).count("equal") == 4
    picture = matplotlib.image.imread(tmp_path / "mandelbrot.png")
    assert picture.shape == (1024, 1024, 3)
    assert picture[512, 700].sum() == 0 < picture[0, 0].sum()
