import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness_evaluator.config import RunConfig
from harness_evaluator.orchestrator import make_plan
from tests.support import require_program

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def first_block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def test_the_public_names_are_exactly_those_listed():
    rows = re.findall(r"^\| `(harness_evaluator[\w.]*)` \| (.*?) \|", (ROOT / "docs/python.md").read_text(), re.M)
    offered = {}
    for file in (ROOT / "src").rglob("*.py"):
        found = re.search(r"^__all__ = (\[.+?\])", file.read_text(), re.M | re.DOTALL)
        if found and "library" not in file.parts:
            module = ".".join(file.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
            offered[module] = ast.literal_eval(found[1])
    assert offered == {module: re.findall(r"`(\w+)`", names) for module, names in rows}


def test_the_python_example_runs(tmp_path):
    require_program("bwrap", "bubblewrap")
    example = [sys.executable, "-c", first_block("docs/python.md", "python")]
    done = subprocess.run(example, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "oracle 1.0\nnoop 0.0\n", done.stderr


def test_the_run_file_example_loads(tmp_path):
    (tmp_path / "run.yaml").write_text(first_block("docs/configuration.md", "yaml"))
    assert len(make_plan(RunConfig.from_yaml(tmp_path / "run.yaml")).cells) == 3 * 16 * 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}, anchor
