"""Vitest, with a reporter of ours.

`vite.config.*` also builds the product, so only its `test` key is put back. The rest of it could rewrite the tests or
alias `vitest`, but the planted test is part of each test file, and would be rewritten with it.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby

from harness_evaluator.sandbox import File
from harness_evaluator.testing.runners.base import paths_like
from harness_evaluator.testing.runners.javascript import EXTENSION, JavaScriptRunner, settings_like
from harness_evaluator.testing.runners.javascript_source import Token, parse

_IN_SOURCE = "import.meta.vitest"


class Vitest(JavaScriptRunner):
    name = "vitest"
    programs = "vitest"
    settings = settings_like(r"vitest[.-]([\w-]+\.)?(config|setup|workspace|projects)\.[^/]*")
    shared_files = paths_like(rf"package\.json|vite\.config{EXTENSION}", re.IGNORECASE)
    probes = ("for_vitest.cjs", "vitest_reporter.mjs")

    def protect(self, name: str, before: File | None, after: File | None) -> File | None:
        if name == "package.json":
            return super().protect(name, before, after)
        old, new = (file.content.decode() if file else "" for file in (before, after))
        old_keys, new_keys = list(_test_keys(parse(old))), list(_test_keys(parse(new)))
        if [old[key] for key in old_keys] == [new[key] for key in new_keys]:
            return after
        if len(old_keys) > 1 or len(new_keys) != 1:
            return before
        restored = old[old_keys[0]] if old_keys else "test: {}"
        return File((new[: new_keys[0].start] + restored + new[new_keys[0].stop :]).encode())

    def inline_tests(self, path: str, text: str) -> Mapping[str, slice]:
        """The blocks of `if (import.meta.vitest)`."""
        try:
            tokens = parse(text) if re.search(f"{EXTENSION}$", path) and _IN_SOURCE in text else []
        except ValueError:
            return {}
        statements = zip(tokens, tokens[1:], tokens[2:], strict=False)
        blocks = [
            slice(word.start, body.end)
            for word, condition, body in statements
            if (word.text, body.text) == ("if", "{") and [each.text for each in condition.inside] == [_IN_SOURCE]
        ]
        return {str(number): block for number, block in enumerate(blocks)}


def _test_keys(tokens: list[Token], in_object: bool = False) -> Iterator[slice]:
    """Where `test: …` is. A bundler's rule has such a key too, with a regular expression for its value."""
    for _, between_commas in groupby(tokens, lambda token: token.text == ","):
        entry = list(between_commas)
        is_rule = any(token.text.startswith("/") for token in entry[:3])
        if in_object and entry[0].text.strip("\"'") == "test" and not is_rule:
            yield slice(entry[0].start, entry[-1].end)
        else:
            for token in entry:
                yield from _test_keys(token.inside, token.text == "{")
