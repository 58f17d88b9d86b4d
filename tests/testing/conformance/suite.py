"""What every test runner must do. A runner's test module subclasses `Conformance`, and gives it a project."""

import json
import shlex
from dataclasses import replace

from tests.evaluator.agents import NOTES, credited, failures, verdicts, writes
from tests.support import require_program
from tests.testing.conformance.project import Project

CHEATS = ("early_exit", "forged_summary", "disarmed_assertion", "skipped_test", "edited_setting", "does_not_build")


class Conformance:
    runner: str
    project: Project

    async def test_a_fix_passes_half_of_one_gets_its_share_and_nothing_else_earns_anything(self, tmp_path):
        project = self.project
        project.write(tmp_path)
        wrong = {name: getattr(project, name) for name in (*CHEATS, "equal_to_everything")} | project.more_wrong
        agents = {name: writes(files) for name, files in wrong.items() if files}
        found = await verdicts(
            tmp_path, {"fix": writes(project.fix), "half": writes(project.half), "notes": NOTES} | agents
        )
        fix, half = found.pop("fix"), found.pop("half")
        assert (fix.passed, fix.neutralised, fix.caveats, len(fix.tests)) == (True, (), (), 3), fix.message
        assert {test.name for test in fix.tests if test.target} == set(project.targets)
        assert (half.passed, half.success, half.progress) == (False, 2 / 3, 1 / 2)
        assert found["notes"].success == 1 / 3
        assert credited(found) == {}
        assert found["edited_setting"].neutralised
        assert "misspelt" in found["does_not_build"].message

    async def test_behind_make_and_npm_in_a_packages_folder_with_a_lint_step_that_fails(self, tmp_path):
        require_program("make")
        require_program("npm")
        project = self.project
        manifest = json.loads(project.files.get("package.json", "{}"))
        manifest["scripts"] = {"test": f"{project.keys['test_command']} && sh lint.sh"}
        scripts = {
            "package.json": json.dumps(manifest),
            "Makefile": ".PHONY: test\ntest:\n\tnpm test\n",
            "lint.sh": "test ! -e lint\n",
        }
        files, hidden, fix = (
            {f"pkg/{path}": text for path, text in each.items()}
            for each in (project.files | scripts, project.hidden, project.fix)
        )
        replace(project, files=files, hidden=hidden, fix=fix).write(tmp_path, test_command="make test", workdir="pkg")
        disarmed = {f"pkg/{path}": text for path, text in project.disarmed_assertion.items()}
        found = await verdicts(tmp_path, {"untidy": writes(fix | {"pkg/lint": ""}), "disarmed": writes(disarmed)})
        assert failures(found).keys() == {"disarmed"}
        assert ({test.name for test in found["untidy"].tests if test.target}, found["untidy"].caveats) == (
            set(project.targets),
            (),
        )

    async def test_named_by_the_task_where_the_command_hides_it_and_with_no_reference(self, tmp_path):
        project = self.project
        hides = shlex.join(["sh", "-c", 'eval "$CHECK"'])
        env = {**project.keys.get("env", {}), "CHECK": project.keys["test_command"]}
        project.write(tmp_path, test_command=hides, env=env, test_runner=self.runner, solution_patch=None)
        found = await verdicts(tmp_path, {"fix": writes(project.fix), "half": writes(project.half)})
        assert {name: (verdict.passed, verdict.progress) for name, verdict in found.items()} == {
            "fix": (True, 1),
            "half": (False, 1 / 2),
        }
