"""How a Python project is set up and tested, told from its own files."""

import subprocess

import pytest
import uv

from harness_evaluator.sandbox import File
from harness_evaluator.sources.mining.ecosystems.python import PythonEcosystem
from tests.sources.ecosystems import passing, project_of, set_up

PYTHON = PythonEcosystem()
GROUPS = "[project]\n[dependency-groups]\ndev = ['ruff']\ntests = ['pytest']\ntests-random = ['pytest-randomly']\n"
POETRY = "[tool.poetry.group.docs.dependencies]\nsphinx = '*'\n[tool.poetry.group.test.dependencies]\nmock = '^4'\n"
SYNC = "uv sync --frozen --no-default-groups"


def best(root, files, *tests, folder=""):
    return next(PYTHON.procedures(project_of(root, files, *tests, folder=folder)))


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        ({"a.py": ""}, None),
        ({"requirements.txt": "", "requirements-dev.txt": ""}, "-r requirements-dev.txt -r requirements.txt"),
        ({"requirements/test.txt": "", "requirements/dev.txt": "", "setup.py": "#"}, "-e . -r requirements/test.txt"),
        ({"setup.py": "setup(extras_require={'docs': [], 'tests': ['mock']})"}, "-e '.[tests]'"),
        ({"setup.py": "EXTRAS_REQUIRE = {'tests': ['mock']}\nsetup(extras_require=EXTRAS_REQUIRE)"}, "-e '.[tests]'"),
        ({"setup.py": "setup(tests_require=['mock>=4'])"}, "-e . 'mock>=4'"),
        ({"setup.cfg": "\ufeff[metadata]\r\n[options.extras_require]\r\ntesting = mock\r\n"}, "-e '.[testing]'"),
        ({"pyproject.toml": "[project]\n[dependency-groups]\ndev = []\nlint = []"}, "-e . --group dev"),
        ({"pyproject.toml": GROUPS}, "-e . --group tests"),
        ({"pyproject.toml": POETRY}, "-e . mock"),
        ({"pyproject.toml": "[project]", "tox.ini": "[testenv]\ndeps =\n  mock>=4\n  py27: six"}, "-e . 'mock>=4'"),
        ({"pyproject.toml": "[project]\n[tool.hatch.envs.hatch-test]\nextra-dependencies = ['mock']"}, "-e . mock"),
        ({"pytest.ini": "[pytest]\naddopts = -n auto --cov=shop"}, "pytest-cov pytest-xdist"),
        ({"pyproject.toml": "dependency-groups = 3\n[project", "requirements.txt": ""}, "-r requirements.txt"),
    ],
)
def test_with_no_lock_file_the_set_up_is_one_install(tmp_path, files, arguments):
    assert best(tmp_path, files).setup_script == (arguments and f"uv pip install {arguments}")


@pytest.mark.parametrize(
    ("files", "script"),
    [
        ({"pyproject.toml": GROUPS, "uv.lock": "#"}, f"{SYNC} --group tests"),
        ({"pyproject.toml": "[project.optional-dependencies]\ntest = []", "uv.lock": "#"}, f"{SYNC} --extra test"),
        ({"uv.lock": "#", "pytest.ini": "[pytest]\ntimeout = 5"}, f"{SYNC}\nuv pip install pytest-timeout"),
        ({"pyproject.toml": POETRY, "poetry.lock": "#"}, "poetry install --only main,test"),
        ({"pyproject.toml": "[tool.pdm.dev-dependencies]\ntest = []", "pdm.lock": "#"}, "pdm sync --group test"),
    ],
)
def test_a_lock_file_comes_first_and_the_days_packages_next(tmp_path, files, script):
    first, *others = PYTHON.procedures(project_of(tmp_path, files))
    assert first.setup_script == script
    assert "the day's packages" in [other.name for other in others]


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({}, "python -m pytest tests/test_a.py"),
        ({"setup.cfg": "[tool:pytest]\naddopts = --cov"}, "python -m pytest --no-cov tests/test_a.py"),
        ({"Makefile": "test:\n\tpython -m unittest"}, "python -m unittest tests/test_a.py"),
        ({"manage.py": ""}, "python manage.py test tests.test_a"),
        ({"manage.py": "", "requirements.txt": "pytest-django"}, "python -m pytest tests/test_a.py"),
        ({"tox.ini": "django-admin test --settings=t.conf"}, "python -m django test --settings=t.conf tests.test_a"),
    ],
)
def test_the_runner_is_the_projects_own(tmp_path, files, command):
    assert best(tmp_path, files, "tests/test_a.py").test_command == command


def test_a_list_that_cannot_be_installed_is_tried_by_its_names(tmp_path):
    listed = "-e .[cli]\ntrio==0.1  # old\nmkdocs-material==9\ngit+https://example.com/a.git\n"
    procedures = PYTHON.procedures(project_of(tmp_path, {"setup.py": "#", "requirements.txt": listed}))
    assert any(each.setup_script.endswith(" -e '.[cli]' trio") for each in procedures)


def test_variables_come_from_the_test_rule_and_from_the_build(tmp_path):
    makefile = "test:\n\tNO_DOCKER=true uv run pytest\nlive:\n\tLIVE=1 pytest\n"
    procedure = best(tmp_path, {"Makefile": makefile, "setup.py": "setup(use_scm_version=True)"})
    assert procedure.env == {"NO_DOCKER": "true", "SETUPTOOLS_SCM_PRETEND_VERSION": "1.2"}


def test_a_module_named_setup_makes_no_package(tmp_path):
    tree = project_of(tmp_path, dict.fromkeys(("lib/setup.py", "lib/a/__init__.py", "lib/a/setup.py"), "")).tree
    assert PYTHON.folder_of(tree, "lib/a/b.py") == "lib"


def test_a_python_that_is_missing_is_named(tmp_path):
    def remedy(versions):
        return PYTHON.missing_tool(project_of(tmp_path, {"pyproject.toml": f"project.requires-python = '{versions}'"}))

    assert remedy(">=3.9") is None
    assert "uv python install '>=3.99'" in remedy(">=3.99")


@pytest.mark.parametrize("locked", [True, False])
async def test_a_member_of_a_workspace_meets_the_work_in_its_sibling(sandbox, tmp_path, locked):
    manifest = (
        "[project]\nname = '{}'\nversion = '1'\ndescription = ''\ndependencies = {}\n"
        "[build-system]\nrequires = ['flit-core']\nbuild-backend = 'flit_core.buildapi'\n"
    )
    files = {
        "libs/core/pyproject.toml": manifest.format("shop-core", []),
        "libs/core/shop_core.py": "VALUE = 1\n",
        "libs/web/pyproject.toml": manifest.format("shop-web", ["shop-core"]),
        "libs/web/shop_web.py": "from shop_core import VALUE\n",
        "libs/web/tests/test_web.py": "from shop_web import VALUE\ndef test_it(): assert VALUE == 2\n",
    }
    if locked:
        files["pyproject.toml"] = "[tool.uv]\nworkspace.members = ['libs/*']\nsources.shop-core.workspace = true\n"
        project_of(tmp_path, files)
        subprocess.check_call([uv.find_uv_bin(), "lock", "--quiet", "--offline"], cwd=tmp_path)
        files["uv.lock"] = (tmp_path / "uv.lock").read_text()
    procedure = best(tmp_path, files, "libs/web/tests/test_web.py", folder="libs/web")
    assert procedure.setup_script == (SYNC if locked else "uv pip install -e . -e ../core")
    snapshot = await set_up(sandbox, tmp_path, procedure)
    work = {"libs/core/shop_core.py": File(b"VALUE = 2\n")}
    assert await passing(sandbox, snapshot, work) == ["tests/test_web.py::test_it"]
