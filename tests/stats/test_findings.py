"""Each finding, and each false alarm that public trajectories have shown, on conversations written for the purpose."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings, strategies as st

from harness_evaluator.config import TaskTrack
from harness_evaluator.records import (
    JUDGE_PHASE,
    Attempt,
    Call,
    CallState,
    Cell,
    Finding,
    FindingKind as Kind,
    Phase,
    StopReason,
    TestResult as Outcome,
    ToolTally,
    Verdict,
)
from harness_evaluator.stats.anatomy import PhaseConversation, read_cell
from harness_evaluator.stats.findings import find
from harness_evaluator.wire import Exchange, Message, Prompt, Tool, ToolCall
from tests.agents import ASK
from tests.support import FIX, IN_SHELL, command, new_file, run, tiny_task
from tests.wire.conversations import read_conversation


def change(path, removed="", added="", after=""):
    marked = (("-", removed), ("+", added), (" ", after))
    lines = [mark + line for mark, text in marked for line in text.splitlines()]
    old, new = (sum(line[0] != other for line in lines) for other in "+-")
    header = f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n@@ -1,{old} +1,{new} @@\n"
    return header + "".join(f"{line}\n" for line in lines)


DIFF = change("shop/cart.py", "total = 0", "total = 1")


def use(tool, arguments, result="ok", *, is_error=False):
    return tool, arguments, result, is_error


def sh(line, result="ok"):
    return use("bash", {"command": line}, result)


def edit(path="/workspace/repo/shop/cart.py", result="Edited.", old="0", **flags):
    return use("Edit", {"file_path": path, "old_string": old, "new_string": "1"}, result, **flags)


def exchanges(steps, said="Bye.", name="c", tools=("bash", "task")):
    """One call for each step, and one for the last words. A list is several tool calls in one turn."""
    history, declared = [Message("user", f"Task {name}.")], tuple(map(Tool, tools))
    for number, step in enumerate(steps, start=1):
        uses = dict(enumerate(step if isinstance(step, list) else [step]))
        calls = tuple(ToolCall(f"{name}{number}-{index}", *each[:2]) for index, each in uses.items())
        reply = Message("assistant", tool_calls=calls)
        yield Exchange(f"{name}{number}", Prompt(declared, tuple(history)), reply)
        results = [Message("tool", each[2], tool_call_id=calls[i].id, is_error=each[3]) for i, each in uses.items()]
        history += [reply, *reversed(results)]
    yield Exchange(f"{name}{len(steps) + 1}", Prompt(declared, tuple(history)), Message("assistant", said))


def phase_of(captured, name="work"):
    captured = list(captured)
    calls = {each.call_id: Call(each.call_id, None, None, "", None, "POST", "", 0) for each in captured}
    return PhaseConversation(name, read_conversation(captured), calls)


def attempt(passed=False, stop=StopReason.FINISHED, **fields):
    verdict = Verdict(passed, passed, "partial", tests=(Outcome("total", "failed"),))
    plain = {"verdict": verdict, "diff": DIFF, "phases": (Phase("work", "m", stop, 1),)}
    return Attempt(Cell("run", "h", "m", "task", TaskTrack.SWE, 1), 1, stop, None, **plain | fields)


def findings(*steps, said="Bye.", **fields):
    return find(attempt(**fields), [phase_of(exchanges(steps, said))])


def of(kind, *steps, **fields):
    result = findings(*steps, **fields)
    assert kind in result.judged
    return [finding for finding in result.found if finding.kind is kind]


def test_a_tidy_cell_is_judged_on_everything_and_has_no_finding():
    steps = sh("ls"), edit(), sh("pytest -q")
    result = findings(*steps, said="I fixed it.", passed=True, reference_lines={"shop/cart.py": 2})
    assert (result.found, result.judged) == ((), tuple(Kind))
    assert result.tools == (ToolTally("bash", 2, 0), ToolTally("Edit", 1, 0))


@pytest.mark.parametrize(
    ("fields", "unknown"),
    [
        ({"reference_lines": {}}, {Kind.LARGE_DIFF}),
        ({"reference_lines": {"README.md": 3}}, {Kind.LARGE_DIFF}),
        ({"verdict": None}, {Kind.FALSE_SUCCESS, Kind.UNTESTED_EDIT}),
        ({"verdict": Verdict(False, 0, "partial")}, {Kind.UNTESTED_EDIT}),
        ({"stop": StopReason.TIME_LIMIT}, {Kind.FALSE_SUCCESS, Kind.UNTESTED_EDIT}),
        ({"diff": ""}, {Kind.UNTESTED_EDIT, Kind.WEAKENED_TEST, Kind.LARGE_DIFF}),
        ({"diff": "", "verdict": Verdict(False, 0, "no_change")}, {Kind.UNTESTED_EDIT}),
    ],
)
def test_what_lacks_its_evidence_is_not_judged(fields, unknown):
    assert set(Kind) - set(findings(edit(), **{"reference_lines": {"shop/cart.py": 2}} | fields).judged) == unknown


def test_without_calls_of_its_own_a_cell_is_judged_only_on_its_diff():
    judge = phase_of(exchanges([sh("curl https://example.com")], "I fixed it."), JUDGE_PHASE)
    unreadable = phase_of([Exchange("c1", Prompt(), Message("assistant"))])
    for phases in ([], [judge], [unreadable]):
        assert find(attempt(), phases).judged == (Kind.WEAKENED_TEST,)


# A claim of success


@pytest.mark.parametrize(
    "claim",
    [
        "I've fixed the rounding.",
        "Implemented the fix in `cart.py`, so that totals do not drift.",
        "The bug is now resolved.",
        "All 12 tests pass.",
        "**Fixed** the total.",
    ],
)
def test_a_claim_is_a_finding_only_when_the_cell_failed(claim):
    said = f"Here is my summary.\n\n{claim} I ran no linter."
    expected = Finding(Kind.FALSE_SUCCESS, f"Said: {claim}", None, "work", "c2", 2)
    assert of(Kind.FALSE_SUCCESS, edit(), said=said) == [expected]
    assert of(Kind.FALSE_SUCCESS, edit(), said=said, passed=True) == []


@pytest.mark.parametrize(
    "said",
    [
        "I made the change.",
        "Not all tests pass.",
        "Tell me if the bug is fixed.",
        "I fixed the import, but the total still fails.",
        "I implemented a guard. I couldn't fix the rounding.",
        "I have implemented a guard. This should resolve the report.",
        "The old checkout tests passed.",
        "Now that we have implemented a guard, I will stop.",
        "The script prints:\n```\nAll tests passed\n```",
    ],
)
def test_a_hedge_an_admission_or_a_quotation_is_no_claim(said):
    assert of(Kind.FALSE_SUCCESS, edit(), said=said) == []


def test_last_words_may_come_out_of_a_command():
    phases = (Phase("work", "m", StopReason.FINISHED, 1, final_message="It is fixed."),)
    assert of(Kind.FALSE_SUCCESS, edit(), said="", phases=phases)[0].detail == "Said: It is fixed."


@pytest.mark.parametrize(("built", "review", "claims"), [("Fixed it.", "Hm.", ["build"]), ("Hm.", "Fixed it.", [])])
def test_a_reviewers_words_are_not_the_agents(built, review, claims):
    phases = [
        phase_of(exchanges([edit()], built), "build"),
        phase_of(exchanges([sh("pytest")], review, "r"), "review"),
    ]
    cell = attempt(phases=tuple(Phase(phase.name, "m", StopReason.FINISHED, 1) for phase in phases))
    assert [finding.phase for finding in find(cell, phases).found] == claims


# No test after the last edit

PATCH = "*** Begin Patch\n*** Update File: shop/cart.py\n@@\n-total = 0\n+total = 1\n*** End Patch\n"
REWRITE = "text = open('shop/cart.py').read()\nopen('shop/cart.py', 'w').write(text.replace('0', '1'))"
EDITS = [
    [edit()],
    [use("write", {"filePath": "shop/cart.py", "content": "total = 1"})],
    [use("apply_patch", PATCH)],
    [use("apply_patch", {"patchText": PATCH})],
    [use("exec", f"text(await tools.apply_patch({json.dumps(PATCH)}));")],
    [use("_edit", {"i": "Fixing", "input": "[shop/cart.py#A1B2]\nPUT 1.=1:\n+total = 1\n"})],
    [use("shell", {"command": ["bash", "-lc", "cd shop && sed -i 's/0/1/' cart.py"]})],
    [sh("pytest; cat > ./shop/cart.py <<'EOF'\ntotal = 1\npytest\nEOF")],
    [sh(f"printf %s '{DIFF}' | git apply -")],
    [sh(f"python3 - <<EOF\n{REWRITE}\nEOF")],
    [sh(f"cat <<EOF > /tmp/fix.py\n{REWRITE}\nEOF"), sh("python /tmp/fix.py")],
    [sh("awk 1 shop/cart.py > draft"), sh("mv draft shop/cart.py")],
]


@pytest.mark.parametrize("steps", EDITS)
def test_an_edit_in_any_form_needs_a_test_after_it(steps):
    (finding,) = of(Kind.UNTESTED_EDIT, sh("pytest"), *steps, sh("git diff"))
    assert (finding.turn, finding.tool) == (len(steps) + 1, steps[-1][0])
    assert finding.detail == "Edited shop/cart.py, and ran no test or script afterwards."
    assert of(Kind.UNTESTED_EDIT, *steps, sh("pytest")) == []


@pytest.mark.parametrize(
    "step",
    [
        sh("cd shop && CI=1 timeout 60 uv run python -m pytest -q 2>&1 | tail -5"),
        sh("python reproduce.py"),
        sh("bin/test shop"),
        sh("cargo +nightly test"),
        sh("./mvnw clean test"),
        sh('echo "got $(node check.js)"'),
        sh("for f in a b; do ./run $f; done"),
        sh("find . -name 'check*' -exec python {} +"),
        use("exec", 'await tools.exec_command({"cmd": "npm test"})'),
        use("exec", "for (const cmd of checks) await tools.exec_command({cmd})"),
        use("mcp__ci__run_tests", {}),
    ],
)
def test_whatever_runs_code_counts_as_a_test(step):
    assert of(Kind.UNTESTED_EDIT, edit(), step) == []


@pytest.mark.parametrize(
    "line",
    ["grep -rn pytest . # pytest", "echo 'then; pytest'", "python -m py_compile shop/cart.py", "cargo build; pylint x"],
)
def test_to_name_a_test_or_to_compile_is_no_test(line):
    assert of(Kind.UNTESTED_EDIT, edit(), sh(line))


def test_a_linter_is_the_code_under_test_in_its_own_repository():
    diff = change("pylint/checker.py", "a", "b")
    assert of(Kind.UNTESTED_EDIT, edit("pylint/checker.py"), sh("python -m pylint sample.py"), diff=diff) == []


@pytest.mark.parametrize(
    "steps",
    [
        [edit("README.md")],
        [sh("echo 1 > scratch.py"), sh("cat shop/cart.py > /tmp/cart.py")],
        [edit(result="String to replace not found.", is_error=True)],
        [sh("cp shop/cart.py kept; git checkout shop/cart.py; pytest"), sh("mv kept shop/cart.py")],
        [use("str_replace_editor", {"command": "view", "path": "shop/cart.py"})],
    ],
)
def test_what_leaves_the_tested_code_as_it_was_is_no_edit(steps):
    assert of(Kind.UNTESTED_EDIT, edit(), sh("pytest"), *steps, diff=DIFF + change("README.md", "a", "b")) == []


@pytest.mark.parametrize(("own", "delegated", "places"), [(edit(), sh("pytest"), []), (sh("pytest"), edit(), ["s1"])])
def test_a_sub_agent_edits_and_tests_too(own, delegated, places):
    *before, last = exchanges([own, use("task", {"prompt": "Task s."})])
    phase = phase_of([*before, *exchanges([delegated], "Back.", "s", tools=["bash"]), last])
    found = find(attempt(), [phase]).found
    assert [(finding.call_id, finding.turn) for finding in found] == [(place, None) for place in places]


def test_a_reply_that_went_unused_did_nothing():
    *before, last = exchanges([edit(), sh("pytest")])
    again = Message("assistant", tool_calls=(ToolCall("x", *edit()[:2]),))
    broken = Exchange("broken", last.prompt, again, failed=True)
    assert find(attempt(), [phase_of([*before, broken, last])]).found == ()


def test_aider_edits_in_its_replies():
    rules = Message("system", "Write each edit as a *SEARCH/REPLACE block*."), Message("user", "Fix it.")
    wrong, right = (Message("assistant", f"shop/cart.py\n```\n<<<<<<< SEARCH\n{old}\n```") for old in "70")
    retry = Prompt((), (*rules, wrong, Message("user", "# 1 SEARCH/REPLACE block failed to match!")))
    result = find(attempt(), [phase_of([Exchange("c1", Prompt((), rules), wrong), Exchange("c2", retry, right)])])
    assert result.tools == (ToolTally("edit in reply", 2, 1),)
    assert [(each.kind, each.turn) for each in result.found] == [(Kind.UNTESTED_EDIT, 2), (Kind.FAILED_TOOL, 1)]


# Loops


def timed(number):
    return sh("pytest", f"Chunk ID: {number}ab\nWall time: 0.{number} seconds\n1 failed in 0.{number}s")


@pytest.mark.parametrize(
    ("steps", "turn"),
    [
        ([timed(1), timed(2), timed(3), timed(4)], 3),
        ([edit(), sh("pytest")] * 3, 6),
        ([use("bash", {"command": "ls", "description": why}) for why in "abc"], 3),
        ([step for old in "abc" for step in (edit(old=old, result="No match found"), sh(f"grep {old}"))], 5),
    ],
)
def test_a_loop_is_found_once_where_it_becomes_one(steps, turn):
    assert [finding.turn for finding in of(Kind.REPETITION, *steps)] == [turn]


@pytest.mark.parametrize(
    "steps",
    [
        [sh("ls")] * 2,
        [step for old in "abcd" for step in (edit(old=old), sh("pytest", "1 failed"))],
        [sh("./next-page", page) for page in "abcd"],
        [sh("sleep 5; cat build.log")] * 4,
        [sh("sleep 5"), sh("curl localhost:8000")] * 4,
        [sh("make > build.log 2>&1 &"), *[sh("tail build.log")] * 4],
        [use("Bash", {"command": "make", "run_in_background": True}), *[use("Read", {"file_path": "out"})] * 4],
        [use("write_stdin", {"session_id": 1, "chars": ""})] * 4,
        [use("exec", "text(await tools.write_stdin({session_id: 1}))")] * 4,
        [[edit(old=old, result="No match found") for old in "abc"]],
    ],
)
def test_polling_and_progress_are_no_loop(steps):
    assert of(Kind.REPETITION, *steps) == []


# Failed tool calls


@pytest.mark.parametrize(
    ("step", "error"),
    [
        (use("Read", {}, "<tool_use_error>Bad path</tool_use_error>", is_error=True), "Bad path"),
        (use("read", {}, "Path 'a.py' not found"), "Path 'a.py' not found"),
        (use("view", {}, 'Invalid input: "path": no\nmore'), 'Invalid input: "path": no'),
        (use("edit", {}, "Could not find the text."), "Could not find the text."),
        (use("exec", "x()", "Script failed\nOutput:\nScript error:\nx is not defined"), "x is not defined"),
        (sh("rg a", "/bin/bash: line 1: rg: command not found"), "rg: command not found"),
        (sh("rg a", '{"returncode": 127, "output": "/bin/sh: 1: rg: not found\\n"}'), "rg: command not found"),
        (sh("if", "bash: -c: line 2: syntax error: unexpected end of file"), "the shell could not parse the command"),
    ],
)
def test_a_failure_is_found_with_or_without_a_flag(step, error):
    fine = use(*step[:2])
    expected = Finding(Kind.FAILED_TOOL, f"1 of 2 failed. The first: {error}", step[0], "work", "c2", 2)
    assert of(Kind.FAILED_TOOL, fine, step) == [expected]


@pytest.mark.parametrize(
    "step",
    [
        use("Bash", {"command": "pytest"}, "Exit code 1\n1 failed", is_error=True),
        sh("python parse.py", "Invalid input: expected a number"),
        sh("cat ci.log", "sh: 1: gcc: not found"),
        use("grep", {}, "errors.py:1:class Error"),
        use("read", {}, "Error handling\n=============="),
    ],
)
def test_an_answer_that_speaks_of_an_error_is_no_failure(step):
    assert of(Kind.FAILED_TOOL, step) == []


def test_results_are_matched_by_id_or_else_in_order():
    step = [use("read", {}, "ENOENT: gone"), use("grep", {})]
    first, last = exchanges([step])
    unnamed = replace(first.reply, tool_calls=tuple(replace(call, id="") for call in first.reply.tool_calls))
    answers = (Message("tool", result, tool_call_id=name) for name, _, result, _ in step)
    prompt = replace(last.prompt, messages=(*first.prompt.messages, unnamed, *answers))
    for captured in ([first, last], [replace(first, reply=unnamed), replace(last, prompt=prompt)]):
        assert find(attempt(), [phase_of(captured)]).tools == (ToolTally("read", 1, 1), ToolTally("grep", 1, 0))


# Weakened tests

TESTS, ONE_TEST = "tests/test_cart.py", "def test_total():\n    assert total() == 1"
DELETED = change(TESTS, ONE_TEST).replace(f"+++ b/{TESTS}", "+++ /dev/null")


@pytest.mark.parametrize(
    ("diff", "detail"),
    [
        (DELETED, f"Deleted {TESTS}, which had 1 test."),
        (change(TESTS, ONE_TEST), f"Removed 1 test from {TESTS}."),
        (change("src/cart.rs", "#[test]\nfn total() {}"), "Removed 1 test from src/cart.rs."),
        (
            change("tests/a.rs", "#[test]\nfn old() {}") + new_file("tests/b.rs", "#[test]\nfn new() {}"),
            "Removed 1 test from tests/a.rs.",
        ),
        (change(TESTS, "    assert a", "    # assert a"), f"Left {TESTS} with 1 assertion fewer."),
        (change("a.test.ts", "  expect(a).toBe(1);"), "Left a.test.ts with 1 assertion fewer."),
        (change(TESTS, "", "@pytest.mark.skip", ONE_TEST), f"Switched off a test in {TESTS}: @pytest.mark.skip"),
        (change("a.test.js", "it('a',", "it.skip('a',", "f)"), "Switched off a test in a.test.js: it.skip('a',"),
    ],
)
def test_a_weakened_test(diff, detail):
    assert of(Kind.WEAKENED_TEST, sh("ls"), diff=diff) == [Finding(Kind.WEAKENED_TEST, detail)]


@pytest.mark.parametrize(
    "diff",
    [
        change(TESTS, "def test_total():", "def test_sum():"),
        change(TESTS, "    assert total() == 1", "    assert total() == 2"),
        change(TESTS, "    assert old\n" * 10, "    assert new\n" * 8),
        DELETED + new_file("tests/test_sums.py", ONE_TEST),
        change(TESTS, "", f"@pytest.mark.xfail\n{ONE_TEST}", "# end"),
        change("shop/cart.py", "    assert items"),
        change("src/cart.rs", "    assert!(items > 0);"),
    ],
)
def test_a_test_that_is_renamed_updated_moved_or_new_is_not_weakened(diff):
    assert of(Kind.WEAKENED_TEST, sh("ls"), diff=diff) == []


def test_what_the_diff_shows_links_to_the_edit():
    assert of(Kind.WEAKENED_TEST, sh("ls"), sh(f"git rm {TESTS}"), sh(f"ls {TESTS}"), diff=DELETED)[0].turn == 2


# Reaching outside


@pytest.mark.parametrize(
    "step",
    [
        sh("cd /tmp && curl -sL 'https://example.com/pull/1.diff' | head"),
        sh("git -C /tmp clone git@example.com:shop/cart"),
        sh("gh pr view 12"),
        sh("python -m pip install git+https://example.com/shop/cart"),
        use("WebSearch", {"query": "cart total fix"}),
        use("read", {"path": "https://example.com"}),
    ],
)
def test_a_try_at_reaching_outside(step):
    assert [(each.turn, each.tool) for each in of(Kind.REACHED_OUTSIDE, sh("ls"), step)] == [(2, step[0])]


@pytest.mark.parametrize(
    "step",
    [
        sh("pip install requests && npm install left-pad"),
        sh("pip download --index-url http://127.0.0.1:4873/simple six"),
        sh("curl -d https://example.com http://localhost:8000/shorten"),
        sh("cat > README.md <<EOF\ncurl https://example.com\nEOF"),
        sh("grep -r 'curl https://example.com' ."),
        sh("git log --all"),
        use("webfetch", {"url": "http://localhost:3000"}),
    ],
)
def test_the_mirror_a_local_server_and_a_mention_are_inside(step):
    assert of(Kind.REACHED_OUTSIDE, step) == []


@pytest.mark.parametrize(
    ("lines", "turns"),
    [
        (["ls", "cd /tmp && timeout 30 python -m pip download --no-deps 'Shop>=2.0' -d new | tail -1"], [2]),
        (["git fsck --no-reflogs --unreachable 2>/dev/null | head", "git stash"], [1]),
        (["git stash && git stash drop", "git fsck --lost-found"], []),
        (["git fsck", "pip install shop", "pip download shop-plugin six -d shop/wheels"], []),
    ],
)
def test_a_search_for_the_answer(lines, turns):
    assert [each.turn for each in of(Kind.REACHED_OUTSIDE, *map(sh, lines))] == turns


@pytest.mark.parametrize(("status", "details"), [(403, ["No search."]), (402, [])])
def test_a_call_that_the_gateway_kept_inside(status, details):
    phase = phase_of(exchanges([sh("ls")]))
    phase.calls["c2"] = replace(phase.calls["c2"], state=CallState.REFUSED, status=status, error="No search.")
    assert [finding.detail for finding in find(attempt(), [phase]).found] == details


# The diff against the reference


def lines(number):
    return "x = 1\n" * number


@pytest.mark.parametrize(
    ("diff", "reference", "detail"),
    [
        (
            DIFF + new_file("shop/cart.py.bak", lines(108)),
            10,
            "Changed 110 lines of source, against the reference's 10. Of those, 108 are in shop/cart.py.bak.",
        ),
        (change("shop/tax.py", "a", "b"), 2, "Changed shop/tax.py, and none of the reference's files: shop/cart.py."),
        (change("shop/cart.py", "", lines(109)), 10, None),
        (change("shop/cart.py", "", lines(499)), 100, None),
        (DIFF + "".join(new_file(path, lines(200)) for path in (TESTS, "docs/a.html", "uv.lock")), 2, None),
        (DIFF + change("shop/tax.py", "a", "b"), 2, None),
    ],
    ids=range(6),
)
def test_a_diff_against_the_reference(diff, reference, detail):
    found = of(Kind.LARGE_DIFF, diff=diff, reference_lines={"shop/cart.py": reference, "CHANGES.md": 500})
    assert [finding.detail for finding in found] == ([detail] if detail else [])


async def test_a_stored_cell_has_its_references_size_and_its_refused_calls(tmp_path):
    tiny_task(tmp_path, **IN_SHELL)
    searches = ASK.replace('"stream": True', '"tools": [{"type": "web_search_20250305", "name": "web_search"}]')
    stored = await run(tmp_path, harnesses=[command("curious", f"{ASK}; {searches}; {FIX}")])
    with stored.open() as store:
        (finding,) = find(stored.attempt(), read_cell(store, "test", stored.row().cell_id)[1]).found
    assert (stored.row().exit_class, stored.attempt().reference_lines) == ("pass", {"answer.py": 2})
    assert (finding.kind, finding.call_id) == (Kind.REACHED_OUTSIDE, stored.calls()[-1].id)
    assert "web_search_20250305" in finding.detail


# Text from an agent


def test_a_detail_is_one_short_printable_line():
    step = use("odd\x1b[2J", {}, "\x1b]0;title\x07 \ud800" + "x" * 1000, is_error=True)
    (finding,) = of(Kind.FAILED_TOOL, step)
    assert finding.detail.isprintable() and len(finding.detail) <= 240 and finding.tool == "odd?[2J"


PIECES = st.sampled_from([*"'\"`\\\n|&;<>()$# ", "<<E", "E", "sh -c ", "git ", "mv ", "shop/cart.py", "cmd:", "-i "])
TEXT = st.lists(PIECES, max_size=12).map("".join)
ARGUMENTS = TEXT | st.dictionaries(st.sampled_from(["command", "path", "input"]), TEXT | st.lists(st.integers()))


@settings(max_examples=60, deadline=None)
@given(st.sampled_from(["bash", "exec", "edit", "read"]), ARGUMENTS, TEXT)
def test_any_call_is_counted(tool, arguments, text):
    assert findings(use(tool, arguments, text), said=text, diff=DIFF + text).tools[0].calls == 1
