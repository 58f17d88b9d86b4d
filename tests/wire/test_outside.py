import json

import pytest
from hypothesis import given, strategies as st

from harness_evaluator import wire

MESSAGES, RESPONSES, CHAT = "/v1/messages", "/v1/responses", "/v1/chat/completions"
GEMINI = "/v1beta/models/gemini-3.8-flash:generateContent"
URL, INLINE = "https://example.com/fix.patch", "data:image/png;base64,AAAA"
BY_URL = {"type": "url", "url": URL}
SCHEMA = {"type": "object", "properties": {"url": {"default": URL}, "tools": {"type": "web_search"}}}
ARGUMENTS = {"url": URL, "tools": [{"type": "web_search"}], "model": "sonar"}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
ALLOWLIST = {"type": "allowlist", "allowed_domains": ["example.com"]}
UNREADABLE = "a body that cannot be read as a JSON object"


def reach(path, body):
    body = body if type(body) is bytes else json.dumps(body).encode()
    return wire.screen_request(wire.endpoint("POST", path), body)[1]


def tools(*declared):
    return {"tools": list(declared)}


def said(*blocks):
    return {"messages": [{"role": "user", "content": "Fix it."}, {"role": "user", "content": list(blocks)}]}


def items(*entries):
    return {"input": list(entries)}


def parts(*entries):
    return {"contents": [{"role": "user", "parts": list(entries)}]}


def shell(kind, **settings):
    return tools({"type": "shell", "environment": {"type": kind, **settings}})


REACHING = [
    (MESSAGES, tools({"name": "Read"}, SEARCH), "the tool web_search_20250305"),
    (MESSAGES, tools({"type": "web_fetch_20260318", "name": "Read"}), "the tool web_fetch_20260318"),
    (MESSAGES, tools({"type": "mcp_toolset", "mcp_server_name": "a"}), "the tool mcp_toolset"),
    (MESSAGES, tools({"type": "bash_remote_20290101", "name": "bash"}), "the tool bash_remote_20290101"),
    (MESSAGES, tools({"type": "advisor_20260301", "model": "a:online"}), "the model a:online"),
    (MESSAGES, {"mcp_servers": [BY_URL]}, "the setting mcp_servers"),
    (MESSAGES, said({"type": "image", "source": BY_URL}), "content by URL, in url"),
    (MESSAGES, said({"type": "tool_result", "content": [{"type": "document", "source": BY_URL}]}), "URL, in url"),
    (MESSAGES, said({"type": "document", "source": {"type": "content", "content": [{"source": BY_URL}]}}), "URL"),
    (MESSAGES, said({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": SEARCH}}), "web_"),
    (MESSAGES, {"system": [{"type": "image", "source": BY_URL}]}, "URL"),
    (MESSAGES + "/count_tokens", said({"type": "document", "source": BY_URL}), "URL"),
    (RESPONSES, tools({"type": "web_search", "external_web_access": False}), "the tool web_search"),
    (RESPONSES, tools({"type": "x_search"}), "the tool x_search"),
    (RESPONSES, tools({"type": "file_search", "vector_store_ids": ["vs_1"]}), "the tool file_search"),
    (RESPONSES, tools({"type": "mcp", "connector_id": "connector_gmail"}), "the tool mcp"),
    (RESPONSES, tools({"type": "namespace", "name": "a", **tools({"type": "mcp"})}), "the tool mcp"),
    (RESPONSES, tools({"type": "image_generation", "input_image_mask": {"image_url": URL}}), "URL, in image_url"),
    (RESPONSES, shell("container_auto", network_policy=ALLOWLIST), "a hosted container with a network"),
    (RESPONSES, shell("container_reference", container_id="cntr_1"), "may have a network"),
    (RESPONSES, tools({"type": "code_interpreter", "container": "cntr_1"}), "may have a network"),
    (RESPONSES, items({"type": "additional_tools", **tools({"type": "web_search"})}), "the tool web_search"),
    (RESPONSES, items({"type": "tool_search_output", **tools({"type": "mcp"})}), "the tool mcp"),
    (RESPONSES, items({"type": "configuration_update", "tools": {"add": [{"definition": SEARCH}]}}), "web_search"),
    (RESPONSES, items({"role": "user", "content": [{"type": "input_file", "file_url": URL}]}), "URL, in file_url"),
    (RESPONSES, items({"type": "function_call_output", "output": [{"image_url": URL}]}), "URL, in image_url"),
    (RESPONSES, items({"type": "computer_call_output", "output": {"image_url": URL}}), "URL, in image_url"),
    (RESPONSES, {"prompt": {"id": "pmpt_1"}}, "a stored prompt"),
    (RESPONSES + "/compact", items({"role": "user", "content": [{"file_url": URL}]}), "URL"),
    (CHAT, {"web_search_options": {}}, "the setting web_search_options"),
    (CHAT, {"search_parameters": {"mode": "on"}}, "the setting search_parameters"),
    (CHAT, {"enable_search": True}, "the setting enable_search"),
    (CHAT, {"venice_parameters": {"enable_web_scraping": True}}, "the setting enable_web_scraping"),
    (CHAT, {"data_sources": [{"type": "elasticsearch"}]}, "the setting data_sources"),
    (CHAT, {"extra_body": {"google": tools({"google_search": {}})}}, "the tool google_search"),
    (CHAT, {"plugins": [{"id": "response-healing"}, {"id": "web"}]}, "the plugin web"),
    (CHAT, {"models": ["openai/gpt-5.5", "perplexity/sonar"]}, "the model perplexity/sonar"),
    (CHAT, {"fallbacks": [{"model": "a", "web_search_options": {}}]}, "the setting web_search_options"),
    (CHAT, {"preset": "mine"}, "the setting preset"),
    (CHAT, tools({"type": "openrouter:web_search"}), "the tool openrouter:web_search"),
    (CHAT, tools({"type": "builtin_function", "function": {"name": "$web_search"}}), "the tool builtin_function"),
    (CHAT, tools({"type": "function", "urlContext": {}}), "urlContext"),
    (CHAT, said({"type": "image_url", "image_url": {"url": URL}}), "URL, in url"),
    (CHAT, said({"type": "image_url", "image_url": "example.com/a.png?data:"}), "URL, in image_url"),
    (CHAT, said({"type": "video_url", "video_url": {"url": URL}}), "URL"),
    (CHAT, said({"type": "file", "file": {"filename": "a.pdf", "file_data": URL}}), "URL, in file_data"),
    (CHAT, said({"type": "file", "file": {"file_id": " HTTPS:example.com"}}), "URL, in file_id"),
    (CHAT, said({"type": "input_audio", "input_audio": {"data": URL}}), "URL, in data"),
    (GEMINI, tools({"functionDeclarations": [], "googleSearch": {}}), "the tool googleSearch"),
    (GEMINI, tools({"google_search_retrieval": {}}), "the tool google_search_retrieval"),
    (GEMINI, {"tools": {"url_context": {}}}, "the tool url_context"),
    (GEMINI, tools({"mcpServers": [{"name": "a"}]}), "the tool mcpServers"),
    (GEMINI, tools({"toolOfNextYear": {}}), "the tool toolOfNextYear"),
    (GEMINI, parts({"fileData": {"fileUri": URL}}), "URL, in fileUri"),
    (GEMINI, {"contents": {"parts": {"file_data": {"file_uri": "gs://bucket/a"}}}}, "URL, in file_uri"),
    (GEMINI, parts({"functionResponse": {"parts": [{"fileData": {"fileUri": URL}}]}}), "URL"),
    (GEMINI, {"system_instruction": {"parts": [{"fileData": {"fileUri": URL}}]}}, "URL"),
    (GEMINI, {"generateContentRequest": tools({"urlContext": {}})}, "the tool urlContext"),
    (GEMINI, {"cached_content": "cachedContents/1"}, "the setting cached_content"),
    ("/v1beta/models/deep-research-pro:streamGenerateContent?alt=sse", {}, "the model deep-research-pro"),
    ("/v1beta/models/a%3Aonline:generateContent", {}, "the model a:online"),
]
STAYING = [
    (MESSAGES, tools({"name": "web_search", "input_schema": SCHEMA}, {"type": "custom", "name": "web_fetch"})),
    (MESSAGES, tools({"type": "tool_search_tool_regex_20251119"}, {"type": "tool_search_tool_bm25"})),
    (MESSAGES, tools({"type": "bash_20250124"}, {"type": "text_editor_20250728", "max_characters": 9})),
    (MESSAGES, tools({"type": "code_execution_20260120"}, {"type": "advisor_20260301", "model": "claude-opus-5"})),
    (MESSAGES, {"mcp_servers": [], "output_config": {"format": {"schema": SCHEMA}}}),
    (MESSAGES, said({"type": "text", "text": json.dumps(BY_URL)}, {"type": "tool_result", "content": URL})),
    (MESSAGES, said({"type": "tool_use", "name": "web_search", "input": ARGUMENTS})),
    (MESSAGES, said({"type": "document", "source": {"type": "text", "data": URL}})),
    (MESSAGES, said({"type": "search_result", "source": URL, "content": []})),
    (MESSAGES, said({"type": "tool_addition", "tool": {"type": "tool_reference", "name": "web_search"}})),
    (MESSAGES, said({"type": "text", "text": "half an emoji: \ud83d"}) | {"temperature": float("nan")}),
    (RESPONSES, tools({"type": "tool_search"}, {"type": "apply_patch"}, {"type": "local_shell"}, {"type": "shell"})),
    (RESPONSES, tools({"type": "namespace", **tools({"type": "function", "name": "mcp", "parameters": SCHEMA})})),
    (RESPONSES, shell("local")),
    (RESPONSES, shell("container_auto", network_policy={"type": "disabled"})),
    (RESPONSES, tools({"type": "code_interpreter", "container": {"type": "auto"}})),
    (RESPONSES, items({"type": "function_call", "arguments": json.dumps(ARGUMENTS)}, {"output": URL})),
    (RESPONSES, items({"type": "tool_search_call", "arguments": ARGUMENTS})),
    (RESPONSES, items({"content": [{"image_url": INLINE}, {"filename": "to do: a.pdf", "file_data": INLINE}]})),
    (RESPONSES, {"input": URL, "text": {"format": {"schema": SCHEMA}}, "include": ["web_search_call.results"]}),
    (CHAT, tools({"type": "function", "function": {"name": "web_search", "parameters": SCHEMA}})),
    (CHAT, said({"image_url": {"url": INLINE, "detail": "low"}}, {"file": {"filename": "a: b", "file_data": "AAAA"}})),
    (CHAT, {"web_search_options": None, "enable_search": False, "plugins": [{"id": "web", "enabled": False}]}),
    (CHAT, {"models": ["openai/gpt-5.5"], "provider": {"order": ["a"]}, "plugins": [{"id": "response-healing"}]}),
    (GEMINI, tools({"function_declarations": [{"name": "googleSearch", "parameters": SCHEMA}]}, {"codeExecution": {}})),
    (GEMINI, parts({"functionCall": {"args": ARGUMENTS}}, {"function_response": {"response": ARGUMENTS}})),
    (GEMINI, parts({"inline_data": {"mime_type": "image/png", "data": "AAAA"}})),
]


@pytest.mark.parametrize(("path", "body", "words"), REACHING)
def test_what_reaches_outside_is_named(path, body, words):
    assert words in reach(path, body)


@pytest.mark.parametrize(("path", "body"), STAYING)
@pytest.mark.parametrize("rest", [{}, {"setting_of_next_year": {"a": 1}}], ids=["alone", "with an unknown key"])
def test_what_reaches_nothing_stays(path, body, rest):
    assert reach(path, body | rest) is None


@pytest.mark.parametrize(
    "model",
    [
        *("gpt-4o-search-preview", "gpt-5-search-api", "o3-deep-research", "openai/gpt-5.5:nitro:ONLINE", "sonar-pro"),
        *("groq/compound-mini", "compound-beta", "qwen3:enable_web_search=on", "a@preset/mine", "a\n:online"),
    ],
)
def test_a_model_that_searches_is_named(model):
    assert reach(CHAT, {"model": model}) == f"the model {model}".replace("\n", "?")


@pytest.mark.parametrize("model", ["claude-sonnet-5", "nousresearch/hermes-4-70b", "team/coder:8b", "a/b:free"])
def test_other_models_stay(model):
    assert reach(CHAT, {"model": model}) is None


def disguised(value, draw):
    """The same JSON, with letters as escapes, and with an empty copy of a key before or after the real one."""
    if isinstance(value, str):
        escaped = '"' + "".join(f"\\u{ord(letter):04x}" for letter in value) + '"'
        return draw(st.sampled_from([json.dumps(value), escaped]))
    if isinstance(value, list):
        return f"[{','.join(disguised(item, draw) for item in value)}]"
    if not isinstance(value, dict):
        return json.dumps(value)
    members = []
    for key, item in value.items():
        real, decoy = f"{disguised(key, draw)} :\n{disguised(item, draw)}", f'"{key}":{json.dumps(type(item)())}'
        members += draw(st.sampled_from([[real], [real, decoy], [decoy, real]]))
    return f"{{{','.join(members)}}}"


@given(st.data())
def test_no_spelling_hides_it(data):
    path, body, _ = data.draw(st.sampled_from(REACHING))
    assert reach(path, disguised(body, data.draw).encode()) not in (None, UNREADABLE)


@pytest.mark.parametrize(
    "body",
    [
        rb'{"tools": [{"type": "\u0077eb_search"}]}',
        rb'{"t\u006fols": [{"type": "web_search"}]}',
        b'{"tools": [{"type": "web_search"}], "tools": []}',
        b'{"tools": [{"type": "web_search", "type": "function"}]}',
        b'{"model": "sonar", "model": "gpt-5.5"}',
        b'{"input": [{"image_url": "https://example.com", "image_url": "data:,"}]}',
        b'{"input": [{"image_url": "https://example.com"}], "input": "Hello."}',
        b'{"plugins": [{"id": "web", "enabled": false, "enabled": null}]}',
        rb'{"TOOL\u017f": [{"Type": "web_search"}]}',
        b'{"tools": ["web_search"]}',
        b'{"tools": [{"type": "function\\n"}]}',
    ],
)
def test_what_another_parser_may_read_differently_is_named(body):
    assert reach(RESPONSES, body) not in (None, UNREADABLE)


@pytest.mark.parametrize(
    "body",
    [
        *(b"", b"[]", b"null", b"{}{}", b"{'tools': []}", b'{"tools": [],}', b'{/* */"tools": []}', b"\xef\xbb\xbf{}"),
        pytest.param("{}".encode("utf-16"), id="UTF-16"),
        pytest.param(b'{"input":' + b'{"content":' * 100_000 + b"1" + b"}" * 100_001, id="deep"),
    ],
)
def test_a_body_that_cannot_be_read_is_named(body):
    assert reach(RESPONSES, body) == UNREADABLE


def test_fetching_a_stored_response_needs_no_body():
    assert wire.screen_request(wire.endpoint("GET", "/v1/responses/resp_1"), b"")[1] is None


def test_a_name_is_shown_short_and_printable():
    assert reach(CHAT, tools({"type": "\x1b\ud83d" + "a" * 999})) == "the tool ??" + "a" * 78


@pytest.mark.parametrize(
    ("path", "body"),
    [
        *STAYING,
        (MESSAGES, {"model": "m", "max_tokens": 9, "stream": True, "speed": "fast", "thinking": {"budget_tokens": 4}}),
        (CHAT, {"max_tokens": 9, "n": 3, "stream": True, "reasoning_effort": "low", "service_tier": "flex"}),
        (RESPONSES, {"previous_response_id": "r", **items(tools({"type": "code_interpreter"}), {"role": "user"})}),
        (GEMINI, {"generationConfig": {"maxOutputTokens": 9}, **tools({"functionDeclarations": None})}),
        (MESSAGES, b'{"max_tokens": 1, "tools": [{"name": "a"}], "max_tokens": 9000, "tools": []}'),
        (MESSAGES, b'{"model": "m", "max_tokens": 9, "metadata": "\xff"}'),
    ],
)
def test_screening_finds_the_same_cost_as_reading_alone(path, body):
    endpoint, body = wire.endpoint("POST", path), body if type(body) is bytes else json.dumps(body).encode()
    assert wire.screen_request(endpoint, body)[0] == wire.read_request(endpoint, body)
