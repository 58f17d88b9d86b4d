"""What a mined prompt says, and which tests it must answer for."""

import pytest

from harness_evaluator.sandbox import File
from harness_evaluator.sources.mining.edits import FileEdit
from harness_evaluator.sources.mining.examples import MOST_LINES, behaviour_of
from harness_evaluator.sources.mining.message import FixDetails, request
from harness_evaluator.sources.mining.needs import needs_of
from harness_evaluator.sources.mining.private import without_private_tests
from harness_evaluator.sources.mining.prompt import flags, prompt
from harness_evaluator.tasks.trees import make_tree


def edit(path, before, after):
    return FileEdit(path, before and File(before.encode()), File(after.encode()))


@pytest.fixture(scope="module")
def start():
    def fill(folder):
        (folder / "other.py").write_text("colour = 1\n")
        return ()

    return make_tree("a repository that knows of colour", fill)


@pytest.mark.parametrize(
    ("path", "before", "after", "test", "names"),
    [
        (
            "cart.py",
            "class Cart:\n    def total(self): ...\n    def add(self, item): ...\n",
            "LIMIT = 3\nclass Full(Exception):\n    def __init__(self, size): self.size = size\n"
            "class Cart:\n    def total(\n        self,\n        *,\n        net: bool = False,\n    ) -> int:\n"
            "        return 1\n    def add(self, item, unused=1): ...\n",
            "from cart import Cart, Full\nCart().total(net=True)\nCart().add('LIMIT')\n",
            [
                "`class Full(Exception)` in cart.py",
                "`def __init__(self, size)` of `Full`, in cart.py",
                "`def total(self, *, net: bool = False) -> int` of `Cart`, in cart.py",
            ],
        ),
        (
            "cart.ts",
            "export interface Options {\n  net: boolean;\n}\n",
            "export interface Options {\n  net: boolean;\n  round?: number;\n}\nconst total = /['`]/;\n"
            "export const up = (cents: number): number => cents + 1;\nfunction down(cents) { return 1 }\n"
            "export { down };\n",
            "const total = up(1) + down(2, { round: 1 })",
            [
                "`round?: number` of `Options`, in cart.ts",
                "`export const up = (cents: number): number` in cart.ts",
                "`function down(cents)` in cart.ts",
            ],
        ),
        (
            "cart.go",
            "package cart\n\ntype Cart struct {\n\tItems int\n}\n",
            "package cart\n\ntype Cart struct {\n\tItems int\n\tLimit int\n}\n\n"
            "var (\n\tErrFull = errors.New(`\n}`)\n)\n\n"
            "func (c *Cart) Add(item interface{}) error { return nil }\nfunc Unused() {}\n",
            "func TestAdd(t *testing.T) { _ = (&Cart{Limit: 1}).Add(1) == ErrFull }",
            [
                "`Limit int` of `Cart`, in cart.go",
                "`ErrFull` in cart.go",
                "`func (c *Cart) Add(item interface{}) error` in cart.go",
            ],
        ),
        (
            "src/lib.rs",
            "pub enum Fault {\n    Empty,\n}\n",
            "pub enum Fault {\n    Empty,\n    Full(u8),\n}\nimpl Cart {\n    #[must_use]\n"
            "    pub fn add<'a>(&self, item: &'a str) -> Result<(), Fault> {\n        todo!()\n    }\n}\n",
            "fn adds() { assert_eq!(cart.add(x), Err(Fault::Full(1))) }",
            [
                "`Full(u8)` of `Fault`, in src/lib.rs",
                "`pub fn add<'a>(&self, item: &'a str) -> Result<(), Fault>` of `Cart`, in src/lib.rs",
            ],
        ),
        (
            "Cart.java",
            "public class Cart {\n    public int total() { return 0; }\n}\n",
            "public class Cart {\n    public int total() { return 0; }\n    @Override\n"
            "    public int total(boolean net) throws IOException {\n        return sum();\n    }\n"
            "    private int sum() { return 1; }\n}\n",
            "int sum = new Cart().total(true);",
            ["`public int total(boolean net) throws IOException` of `Cart`, in Cart.java"],
        ),
    ],
    ids=["python", "typescript", "go", "rust", "java"],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_new_public_names_come_with_their_signatures_and_no_body(start, path, before, after, test, names, ending):
    fix = edit(path, before.replace("\n", ending), after.replace("\n", ending))
    needs = needs_of([edit(f"tests/{path}", None, test)], [fix], start)
    assert [name.description for name in needs.names] == names


@pytest.mark.parametrize(
    ("path", "source", "test", "wording"),
    [
        ("a.py", "raise E(f'{x} is already empty')", "raises(match='is already empty$')", "is already empty$"),
        ("a.js", "throw E(`no room for ${x}`)", "expect(f).toThrow(/no room for .* today/)", "no room for .* today"),
        ("a.go", 'Errorf("bad length: %d", n)', 'want := "bad length: 3"', "bad length: 3"),
        ("a.rs", 'panic!("cart {} is full", n)', '#[should_panic(expected = "cart 1 is full")]', "cart 1 is full"),
    ],
)
def test_new_wording_is_stated(start, path, source, test, wording):
    needs = needs_of([edit(f"tests/{path}", None, f"{test}\nadd('a blue pen')")], [edit(path, "", source)], start)
    assert list(needs.wording) == [wording]


def test_a_new_option_is_named_unless_the_repository_knows_it(start):
    fix = edit("a.py", "", "get(options, 'round_up'), get(options, 'colour'), get(options, 'unused')")
    assert needs_of([edit("test_a.py", None, "total(round_up=1, colour=2)")], [fix], start).words == ["round_up"]


@pytest.mark.parametrize(
    ("source", "test", "kept", "cut"),
    [
        (
            (
                "fees.py",
                "def _split(c):\n    return 0\ndef _old(): ...\n",
                "def _split(c):\n    return 1\ndef _old(): ...\n",
            ),
            "test_fees.py",
            "from fees import _old, fee\ndef test_fee():\n    assert fee(_old())\n",
            ("_old, fee\n", "_old, _split, fee\n@mark.slow\ndef test_split():\n    assert _split(1)\n"),
        ),
        (
            ("fees.py", "", "_RATE = 1\n"),
            "test_fees.py",
            "def test_fee():\n    assert fee(1)\n",
            ("def test_fee", "def rate():\n    return get('fees._RATE')\ndef test_rate(rate):\n    pass\ndef test_fee"),
        ),
        (
            ("fees.js", "", "export function _split() {}\n"),
            "fees.test.js",
            "import { fee } from './fees'\ntest('up', () => {\n  fee(1)\n})\n",
            ("fee } from './fees'\n", "fee, _split } from './fees'\ntest('parts', () => {\n  _split(1)\n})\n"),
        ),
        (
            ("fees.go", "", "func split(c int) int { return 1 }\n"),
            "fees_test.go",
            'import (\n\t"testing"\n)\nfunc TestFee(t *testing.T) {\n\tsplit := Fee(1)\n\treturn "fmt"\n}\n',
            (
                '\t"testing"\n)\n',
                '\t"fmt"\n\t"testing"\n)\n// Parts.\nfunc TestSplit(t *testing.T) {\n\tfmt.Print(split(1))\n}\n',
            ),
        ),
        (
            ("src/lib.rs", "", "fn split() {}\n"),
            "src/tests.rs",
            "#[test]\nfn up() {\n    fee(\"a\".split(' '));\n}\n",
            ("#[test]\n", "#[test]\nfn parts() {\n    split();\n}\n#[test]\n"),
        ),
    ],
    ids=["changed", "through a fixture", "javascript", "go", "rust"],
)
def test_a_test_that_needs_a_private_name_is_cut_with_its_imports(source, test, kept, cut):
    public = without_private_tests([edit(test, None, kept.replace(*cut))], [edit(*source)])
    assert [each.after.content.decode() for each in public.edits] == [kept]
    assert len(public.left_out) == 1


@pytest.mark.parametrize(
    ("source", "use"),
    [
        ("_STEP, _MIN = 10, 1", "fees._MIN"),
        ("class A:\n    def add(self):\n        self.__n = 1", "A()._A__n"),
        ("_seen = set()\ndef fee(c):\n    _seen.add(c)", "fees._seen"),
        ("def _split(): ...", "split()"),
        ("def _split(): ...", "self.parts"),
    ],
)
def test_private_names_of_every_kind(source, use):
    start = "from fees import _split as split\n" * (use == "split()") + "class Case:\n    def setUp(self):\n"
    start += "        self.cents = 1\n" + "        self.parts = fees._split()\n" * (use == "self.parts")
    text = (
        f"{start}    def test_fair(self):\n        assert self.cents\n    def test_not(self):\n        assert {use}\n"
    )
    public = without_private_tests([edit("test_a.py", None, text)], [edit("fees.py", "_seen = set()", source)])
    assert public.left_out == ["test_not"]
    exec(public.edits[0].after.content + b"\ncase = Case(); case.setUp(); case.test_fair()", {})


def test_gos_blank_name_and_another_packages_names_are_not_private():
    fix = [edit("fees.go", "", "var _ Payer = Card{}\nfunc split() {}\n")]
    tests = [edit("fees_test.go", None, "func TestA(t *T) {\n\tfor _, c := range cases {\n\t}\n}\n")]
    tests += [edit("till/till_test.go", None, "func TestB(t *T) {\n\tsplit()\n}\n")]
    assert without_private_tests(tests, fix).edits == tests


def test_a_new_module_is_named_whatever_it_is_called(start):
    fix = edit("src/round-up.ts", None, "export default (cents) => cents + 1\n")
    (name,) = needs_of([edit("a.test.ts", None, "import up from '../src/round-up'\n")], [fix], start).names
    assert name.description == "the module src/round-up.ts, with a default export"


FIX = [edit("fees.py", "def fee(c):\n    return c // 10\n", "def fee(c):\n    return min(math.ceil(c / 10), 4096)\n")]


def behaviour(start, functions, before=None):
    tests = [
        edit("test_fees.py", before, "\n\n".join(f"def {name}():\n    {body}\n" for name, body in functions.items()))
    ]
    names = [f"test_fees.py::{name}" for name in functions]
    needs = needs_of(tests, FIX, start)
    found = behaviour_of(tests, FIX, needs, names, set(names))
    return found, prompt("Round fees up", found, needs)


def test_some_tests_are_shown_and_those_with_clear_titles_are_held_back(start):
    found, text = behaviour(
        start,
        {
            "test_a_fee_on_nothing_is_nothing": "assert fee(0) == 0",
            "test_a_fee_is_never_below_one_cent": "assert fee(1) == 1",
            "test_it": '"""Use math.ceil."""\n    assert fee(11) == 2  # by ceil',
            "test_a_fee_has_an_upper_limit": "assert fee(10**9) == 4096",
        },
    )
    assert found.titles == ["a fee on nothing is nothing", "a fee is never below one cent"]
    assert "def test_it():\n    assert fee(11) == 2\n" in text
    assert "== 4096" in text
    assert not any(secret in text for secret in ("ceil", "fee(0)", "fee(1)"))
    assert found.unstated == []


def test_a_test_that_can_be_neither_shown_nor_named_is_unstated(start):
    long = "\n    ".join(f"assert fee({n}1) == {n + 1}" for n in range(MOST_LINES))
    found, _ = behaviour(start, {"test_long": long, "test_it": "assert fee('```') == 2"})
    assert found.unstated == ["test_fees.py::test_long"]
    assert "````\ndef test_it" in found.examples[0]


@pytest.mark.parametrize(
    ("fix", "check"), [("raise ArithmeticError", "raises(ArithmeticError)"), ("return None", "assert fee(-1) is None")]
)
def test_a_title_does_not_hide_how_the_fix_refuses(start, fix, check):
    text = f"def test_it():\n    assert fee(1)\ndef test_a_negative_amount_is_refused():\n    {check}\n"
    tests, fix = [edit("test_fees.py", None, text)], [edit("fees.py", "", fix)]
    assert check in behaviour_of(tests, fix, needs_of(tests, fix, start), None, set()).examples[0]


@pytest.mark.parametrize(
    ("check", "path", "content", "doubts"),
    [
        ("open('tests/golden/receipt.txt')", "tests/golden/receipt.txt", "Fee: 2", []),
        ("snapshot", "tests/__snapshots__/test_fees.ambr", "Fee: 2", []),
        ("RECEIPT", "tests/cases.py", "RECEIPT = 'Fee: 2'", []),
        ("glob('samples/*')", "samples/a.txt", "Fee: 2\n" * 40, ["unstated_detail"]),
    ],
)
def test_an_example_comes_with_the_data_that_it_names(start, check, path, content, doubts):
    tests = [edit("tests/test_fees.py", None, f"def test_it():\n    assert receipt() == {check}\n")]
    tests += [edit(path, None, content), edit("tests/unread.txt", None, "Other")]
    found = behaviour_of(tests, FIX, needs_of(tests, FIX, start), ["test_it"], {"test_it"})
    assert ["Fee: 2" in example for example in found.examples] == [False, True]
    assert flags("Print a receipt", found, FixDetails(FIX, tests)) == doubts


def test_a_test_whose_data_changed_is_shown_by_that_data(start):
    tests = [edit("tests/fees.csv", "1,1\n", "1,1\n11,2\n")]
    found = behaviour_of(tests, FIX, needs_of(tests, FIX, start), ["test_all[11]"], {"test_all[11]"})
    assert (found.examples, found.unstated) == (["In tests/fees.csv:\n\n```\n1,1\n11,2\n```\n"], [])


@pytest.mark.parametrize(
    ("messages", "asked"),
    [
        (
            ["Round totals (#12)\n\n* Update changelog\n\nhttps://example.com/pull/12\nCo-authored-by: X\nFixes #3"],
            "Round totals",
        ),
        (
            ["Merge pull request #9 from a/b\n\nRound totals", "Round totals #12", "Keep cents"],
            "Round totals\n\nKeep cents",
        ),
        (
            ["Round fees\n\n## Problem\n\nShops lose money.\n\n## Solution\n\nA ceiling."],
            "Round fees\n\nShops lose money.",
        ),
        (["Round fees\n\nShops lose money.\n\nLike this:\n\n`math.ceil` mends it."], "Round fees\n\nShops lose money."),
        (["group-by: fix a crash in the changelog parser"], "group-by: fix a crash in the changelog parser"),
        (["Round fees\n\n* Round up\n\n* Fix lint\n\n* Address review"], "Round fees\n\nRound up"),
    ],
)
def test_a_message_loses_its_bookkeeping_and_its_account_of_the_fix(messages, asked):
    assert request(messages, FixDetails(FIX, [])) == asked


@pytest.mark.parametrize(
    ("title", "doubts"),
    [
        ("Fees on odd amounts are a cent too low", []),
        ("`fee` should round up", []),
        ("Round fees with math.ceil", ["dictates_fix"]),
        ("fix(fees): use a ceiling instead of a floor", ["dictates_fix"]),
        ("return min(math.ceil(c / 10), 4096)", ["dictates_fix"]),
        ("Let the fee be min(math.ceil(c/10), 4096)", ["dictates_fix"]),
        ("change floor to ceil in fee", ["dictates_fix"]),
        ("Just use a ceiling for fees", ["dictates_fix"]),
        ("Add some tests for the fees", ["says_too_little"]),
        ("Fix bug #12", ["says_too_little"]),
        ("chore: tidy the money module", ["says_too_little"]),
    ],
)
def test_flags(start, title, doubts):
    found, _ = behaviour(start, {"test_it": "assert fee(11) == 2"})
    assert flags(title, found, FixDetails(FIX, [])) == doubts
