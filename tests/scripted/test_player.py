from harness_evaluator.scripted import Edit, Say, Shell, Wait, editing
from harness_evaluator.scripted.player import SIDE_TEXT, Player
from harness_evaluator.scripted.steps import fill
from harness_evaluator.wire import Message, Prompt, Tool, ToolCall
from tests.support import new_file

HEADER = "diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n"
FIRST, SECOND = "@@ -1 +1 @@\n-one\n+1\n", "@@ -3,2 +3,2 @@\n\n-four\n+4\n"
DIFF = HEADER + FIRST + SECOND
RENAME = "diff --git a/b.py b/c.py\nsimilarity index 100%\nrename from b.py\nrename to c.py\n"


def tool(name, *parameters):
    return Tool(name, parameters={"properties": {parameter: {"type": "string"} for parameter in parameters}})


BASH, READ = tool("bash", "command"), tool("read", "path")


def play(script, tools, *results):
    """The moves up to the end of the turn. Each call gets the next of `results`."""
    player, messages, answers = Player(script), [Message("user", "Go")], iter(results)
    moves = [player.move(Prompt(tools, tuple(messages))).action]
    while isinstance(moves[-1], ToolCall):
        messages += [Message("assistant", tool_calls=(moves[-1],)), Message("tool", next(answers, "ok"))]
        moves.append(player.move(Prompt(tools, tuple(messages))).action)
    return moves


def test_a_diff_is_split_into_what_editors_can_do_and_the_rest():
    unended = HEADER + "@@ -1 +1 @@\n-one\n+1\n\\ No newline at end of file\n"
    changes, rest = editing.split(DIFF + RENAME + new_file("d.py", "x") + unended)
    assert [(change.path, change.is_new) for change in changes] == [("a.py", False), ("d.py", True)]
    assert (changes[0].hunks[1].before, changes[0].hunks[1].after, rest) == ("\nfour\n", "\n4\n", RENAME + unended)


def test_the_shell_takes_over_where_the_editor_fails():
    tools = (BASH, READ, tool("edit", "path", "old_string", "new_string"))
    _, first, _, shell, _ = play([Edit(DIFF), Say("Done")], tools, "text", "ok", "Found 2 matches")
    assert first.arguments == {"path": "a.py", "old_string": "one\n", "new_string": "1\n"}
    assert shell.arguments == {"command": editing.as_command(HEADER + SECOND)}


def test_line_numbers_are_used_only_where_the_file_bears_them_out():
    tools = (BASH, READ, tool("edit", "input"))
    _, edit, _ = play([Edit(DIFF)], tools, "[a.py#1A2B]\n1:one\n2:two\n3:\n4:four")
    assert edit.arguments == {"input": "[a.py#1A2B]\nPUT 1.=1:\n+1\nPUT 3.=4:\n+\n+4\n"}
    _, shell, _ = play([Edit(DIFF)], tools, "[a.py#1A2B]\n1:zero\n2:one\n3:two\n4:")
    assert shell.arguments == {"command": editing.as_command(DIFF)}


def test_an_editor_that_takes_free_text_gets_it():
    _, edit, _ = play([Edit(HEADER + FIRST)], (READ, Tool("edit")), "[a.py#1A2B]\n1:one")
    assert edit.arguments == "[a.py#1A2B]\nPUT 1.=1:\n+1\n"


def test_a_slow_command_is_waited_for():
    tools = (tool("exec_command", "cmd"), tool("write_stdin", "session_id"))
    _, poll, end = play([Shell("make"), Say("Done")], tools, "Process running with session ID 7\nOutput:\n")
    assert (poll.arguments, end) == ({"session_id": 7}, Say("Done"))


def test_a_missing_tool_is_said():
    assert play([Shell("ls")], (READ,)) == [Say("The script needs a shell, and this harness declares none.")]


def test_a_side_call_does_not_use_up_the_script():
    player = Player([Wait(2), Say("Main")])
    title = player.move(Prompt((), (Message("system", "You are a title generator."), Message("user", "Go"))))
    main = player.move(Prompt((BASH,), (Message("user", "Go"),)))
    assert (title.action, title.delay, main.action, main.delay) == (Say(SIDE_TEXT), 0, Say("Main"), 2)


def test_required_arguments_get_harmless_values():
    members = {"i": {"type": "string"}, "timeout": {"type": ["number", "null"]}, "mode": {"enum": ["a"]}, "other": {}}
    schema = {"properties": members, "required": ["i", "timeout", "mode"]}
    assert fill(schema, {"mode": "b"}) == {"i": "scripted", "timeout": None, "mode": "b"}
