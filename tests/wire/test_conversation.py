"""The shapes here are those that the real harnesses send when they retry, delegate and compact."""

import json

from harness_evaluator.wire import Api, Exchange, Message, Prompt, Tool, ToolCall, read_prompt
from tests.wire.conversations import read_conversation

TOOLS = (Tool("bash"), Tool("agent"))
START = (Message("system", "Be brief."), Message("user", "Fix it."))
SUMMARY = "The bug is in the paging code."


def uses(call_id, name="bash"):
    return Message("assistant", tool_calls=(ToolCall(call_id, name, {"n": call_id}),))


def says(text=""):
    return Message("assistant", text)


def user(text):
    return Message("user", text)


def worked(*call_ids):
    return tuple(part for id_ in call_ids for part in (uses(id_), Message("tool", f"result {id_}", tool_call_id=id_)))


def call(messages, reply, tools=TOOLS, **facts):
    return Prompt(tools, tuple(messages)), reply, facts


def read(*calls):
    return read_conversation(Exchange(str(n), prompt, reply, **facts) for n, (prompt, reply, facts) in enumerate(calls))


def threads(*calls):
    found = read(*calls)
    return [(thread.purpose, [int(turn.call_id) for turn in thread.turns]) for thread in (found.main, *found.side)]


TWO_TURNS = (call(START, uses("a")), call((*START, *worked("a")), uses("b")))
HISTORY = (*START, *worked("a", "b"))


def test_each_message_is_kept_once():
    main = read(*TWO_TURNS, call(HISTORY, says("Done."))).main
    assert main.messages == [*HISTORY, says("Done.")]
    assert [turn.rewrite for turn in main.turns] == [None] * 3


def test_a_title_and_a_warm_up_are_not_the_main_thread():
    title = call([Message("system", "You write a title."), user("Fix it.")], says("A fix"), tools=())
    warm_up = call([user("Warm up.")], says("Ready."), tools=TOOLS[:1])
    assert threads(title, warm_up, *TWO_TURNS) == [("main", [2, 3]), ("title", [0]), ("sub-agent", [1])]


def test_failed_calls_are_retries_unless_they_are_the_last():
    failed = call(HISTORY, says(), failed=True)
    assert threads(*TWO_TURNS, failed, failed) == [("main", [0, 1, 3]), ("retry", [2])]
    amended = call((*HISTORY, user("Your reply broke off.")), says("Done."))
    assert threads(*TWO_TURNS, failed, amended) == [("main", [0, 1, 3]), ("retry", [2])]


def test_sub_agents_with_one_brief_are_no_retries():
    brief = call([user("Look around.")], says("Nothing here."), tools=TOOLS[:1])
    found = threads(*TWO_TURNS, brief, brief, call(HISTORY, says("Done.")))
    assert found == [("main", [0, 1, 4]), ("sub-agent", [2]), ("sub-agent", [3])]


def test_a_long_fork_does_not_take_over_the_main_thread():
    fork = (*HISTORY, user("You are a helper."))
    helper = [
        call(fork, uses("x")),
        call((*fork, *worked("x")), uses("y")),
        call((*fork, *worked("x", "y")), says(".")),
    ]
    assert threads(*TWO_TURNS, *helper, call(HISTORY, says("Done."))) == [("main", [0, 1, 5]), ("sub-agent", [2, 3, 4])]


def test_a_last_question_about_the_first_turn_does_not_either():
    aside = call((*START, *worked("a"), user("Sum this up.")), says())
    assert threads(*TWO_TURNS, call(HISTORY, says(), failed=True), aside) == [("main", [0, 1, 2]), ("other", [3])]


def test_the_main_thread_goes_on_after_a_summary():
    asked = call((*HISTORY, user("Sum this up.")), says(SUMMARY))
    resumed = call((START[0], user(f"Earlier: {SUMMARY}")), says("Done."))
    assert threads(*TWO_TURNS, asked, resumed) == [("main", [0, 1, 3]), ("compaction", [2])]


def test_and_after_one_that_is_kept_as_the_models_reply():
    asked = call([user("Here is a conversation.")], says(SUMMARY), tools=())
    resumed = call((*START, says(SUMMARY), user("Go on.")), says("Done."))
    assert threads(*TWO_TURNS, asked, resumed) == [("main", [0, 1, 3]), ("compaction", [2])]


def test_without_tools_a_commit_message_that_quotes_the_work_is_a_side_call():
    asked, edited = says("Show me the file."), says(SUMMARY)
    work = call(START, asked, tools=()), call((*START, asked, user("Here.")), edited, tools=())
    commit = call([Message("system", "You write commit messages."), user(SUMMARY)], says("Fix paging"), tools=())
    assert threads(*work, commit) == [("main", [0, 1]), ("other", [2])]


def test_a_rewrite_names_the_first_change():
    def rewrite(messages, tools=TOOLS):
        found = read(*TWO_TURNS, call(messages, says("Done."), tools)).main.turns[-1].rewrite
        return found.place, found.detail

    assert rewrite(HISTORY, (TOOLS[0], Tool("web"))) == ("tools", "added web; removed agent")
    assert rewrite(HISTORY, TOOLS[::-1]) == ("tools", "reordered")
    cleared = (*HISTORY[:3], Message("tool", "[cleared]", tool_call_id="a"), *HISTORY[4:])
    assert rewrite(cleared) == ("tool", "message 4: 'result a' became '[cleared]'")


def test_no_calls_are_an_empty_conversation():
    assert threads() == [("main", [])]


def test_gemini_parts_are_read_in_snake_case_too():
    made = {"role": "model", "parts": [{"function_call": {"name": "bash", "args": {"command": "ls"}}}]}
    answer = {"role": "user", "parts": [{"function_response": {"name": "bash", "response": {"output": "a.py"}}}]}
    first, second = read_prompt(Api.GEMINI, json.dumps({"contents": [made, answer]}).encode()).messages
    assert [(call.name, call.arguments) for call in first.tool_calls] == [("bash", {"command": "ls"})]
    assert (second.role, second.text) == ("tool", "a.py")
