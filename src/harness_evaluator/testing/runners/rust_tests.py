"""The tests inside a Rust source file: where they are, and planting more among them."""

import re
from collections import Counter
from collections.abc import Iterator

from harness_evaluator.testing.runners.rust import Item, outline, walk

HAS_TESTS = re.compile(r"#\[(\w+::)*(test|rstest|test_case)\b")
_FALSE_CHECKS = ("assert!(1 == 2)", "assert_eq!(1, 2)", "assert_ne!(1, 1)", 'panic!("planted")')
_PLACES_FOR_EXAMPLES = 6
_MODULE_DOC = re.compile(r"(?:^//!.*\n)+", re.MULTILINE)
_FENCE = re.compile(r"//[/!] *```.*\s*")


def inline_tests(text: str) -> dict[str, slice]:
    """The items that only tests are built with, and the examples in each doc comment."""
    items = outline(text)
    module_doc = _MODULE_DOC.search(text, 0, items[0].span.start if items else len(text))
    examples = _examples(text, slice(*module_doc.span()) if module_doc else slice(0, 0))
    found = {f"doc {number}": span for number, span in enumerate(examples)}
    seen: Counter[str] = Counter()
    for name, span in _tests_among(text, items, ""):
        seen[name] += 1
        found[f"{name} {seen[name]}"] = span
    return found


def _tests_among(text: str, items: tuple[Item, ...], parent: str) -> Iterator[tuple[str, slice]]:
    """An `impl` for tests, or an item with a twin for other builds, must follow the code. It is not a test."""
    twins = {_label(item) for item in items if "cfg(not(test))" in item.attributes}
    for item in items:
        name = f"{parent}{item.kind} {item.name}"
        if not item.is_only_for_tests:
            yield from ((f"doc {number} of {name}", span) for number, span in enumerate(_examples(text, item.doc)))
            yield from _tests_among(text, item.items or (), f"{name}::")
        elif item.kind != "impl" and "impl " not in parent and _label(item) not in twins:
            yield name, _with_indent(text, slice(item.doc.stop, item.span.stop))


def _label(item: Item) -> str:
    """The name that it defines. For a `use`, that is its last word."""
    return item.name.rpartition(" ")[2]


def _examples(text: str, doc: slice) -> list[slice]:
    """The fenced blocks, and places for more. The prose around them is the agent's to edit."""
    fences = list(_FENCE.finditer(text, doc.start, doc.stop))
    blocks = [slice(first.start(), last.end()) for first, last in zip(fences[::2], fences[1::2], strict=False)]
    return blocks + [slice(doc.stop, doc.stop)] * (_PLACES_FOR_EXAMPLES - len(blocks))


def _with_indent(text: str, span: slice) -> slice:
    start = span.start
    while start and text[start - 1] in " \t":
        start -= 1
    return slice(start, span.stop)


def with_planted_tests(text: str, name: str, *, is_test_file: bool) -> str:
    """A macro can be shadowed for one module, so each gets its own. They add no line, to leave line numbers alone."""
    last_tests: dict[int, Item] = {}
    for inside, item in walk(outline(text)):
        among_tests = is_test_file or any(parent.is_only_for_tests for parent in inside)
        may_make_tests = not item.kind and among_tests
        is_test = may_make_tests or (item.kind in ("", "fn") and HAS_TESTS.search(text[item.span]))
        if is_test and all(parent.kind == "mod" for parent in inside):
            last_tests[inside[-1].span.start if inside else -1] = item
    parts, at = [], 0
    for item in sorted(last_tests.values(), key=lambda item: item.span.stop):
        # `use tokio::test` gives the plain name to an attribute that wants an async function.
        is_plain = "test" in item.attributes and "async fn" not in text[item.span]
        attributes = f"#[{'test' if is_plain else 'core::prelude::v1::test'}] #[should_panic]"
        tests = (f" {attributes} fn {name}x{number}() {{ {check}; }}" for number, check in enumerate(_FALSE_CHECKS))
        parts += [text[at : item.span.stop], *tests]
        at = item.span.stop
    return "".join(parts) + text[at:]
