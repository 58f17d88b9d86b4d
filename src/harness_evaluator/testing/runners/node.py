"""`node --test`, and any file that uses `node:test`. A file with nothing but assertions in it is one test."""

import re

from harness_evaluator.tasks.changes import task_files
from harness_evaluator.tasks.snapshot import Snapshot
from harness_evaluator.testing.runners.base import tracked_like
from harness_evaluator.testing.runners.javascript import EXTENSION, JavaScriptRunner, settings_like

_FILES_SEARCHED = 20


class NodeTest(JavaScriptRunner):
    name = "node"
    programs = r"(node|tsx)\b[^\n;&|]{0,500} --test|borp"
    settings = settings_like(rf"node\.config\.json|\.borp\.ya?ml|[^/]*{EXTENSION}\.snapshot")
    probes = ("for_node.cjs",)

    def is_used_by(self, snapshot: Snapshot) -> bool:
        tracked = map(snapshot.tree.read, tracked_like(snapshot.tree, self.test_files)[:_FILES_SEARCHED])
        files = (*task_files(snapshot, "test_patch").values(), *tracked)
        return any(file and re.search(rb"""["']node:test["']""", file.content) for file in files)
