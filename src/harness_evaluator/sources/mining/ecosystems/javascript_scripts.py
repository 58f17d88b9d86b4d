"""Finds the steps of a package's `test` script that run tests, among those that lint, check types and build."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import groupby, takewhile

from harness_evaluator.config.task import RunnerName

_RUNNERS: Mapping[str, RunnerName | None] = {
    "vitest": RunnerName.VITEST,
    "jest": RunnerName.JEST,
    "borp": RunnerName.NODE,
    "bun": RunnerName.BUN,
    **dict.fromkeys(("react-scripts", "craco", "tsdx"), RunnerName.JEST),
    **dict.fromkeys(("mocha", "_mocha", "ts-mocha"), RunnerName.MOCHA),
    **dict.fromkeys(("node", "tsx"), RunnerName.NODE),
    **dict.fromkeys(("ava", "tap", "tape", "uvu", "jasmine", "qunit", "lab")),
}
_WITH_SUBCOMMAND = ("bun", "react-scripts", "craco", "tsdx")
_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_RUNS_SCRIPTS = ("run-s", "run-p", "npm-run-all", "npm-run-all2", "concurrently")
_WRAPPERS = ("cross-env", "env", "npx", "bunx", "pnpm", "yarn", "c8", "nyc", "istanbul", "dotenv")
_BUILDERS = ("tsc", "tsup", "tsdown", "tshy", "unbuild", "rollup", "babel", "webpack", "esbuild", "microbundle", "swc")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL | re.ASCII)
_RUNNER_IN_MODULES = re.compile(r"node_modules/(?:\.bin/)?([\w-]+)")
_UNWANTED = re.compile(
    r"--(no-)?((experimental-test-|test-|check-)?coverage|collectCoverage|watch|typecheck|(test-)?reporter|bail)[\w.-]*"
    r"|--(ui|100|run|update\w*)|-[bwuR]"
)
_TAKES_A_VALUE = re.compile(
    r"--(config|require|import|(experimental-)?loader|file|preload|project|root|rootDir|dir|exclude|ignore|opts|env-file"
    r"|(test-)?reporter(-\w+)?|reporters|coverage(Directory|Provider|Reporters|Threshold)|tsconfig|ui)|-[crpR]"
)
_HELPER = re.compile(r"(^|/)_?(setup|bootstrap|helpers?|init|common)\.\w+$")
_MAX_CALLS = 200


@dataclass(frozen=True, slots=True)
class Step:
    words: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    script: str = ""
    """The name of the script that holds it."""

    @property
    def runs_tests(self) -> bool:
        program, *arguments = self.words
        if program in ("node", "tsx"):
            return any(re.search(r"^--test$|\btests?\b", word) for word in arguments)
        if program in _WITH_SUBCOMMAND:
            return arguments[:1] == ["test"]
        return program in _RUNNERS and not {"bench", "typecheck", "--typecheck.only"} & set(arguments)

    @property
    def builds(self) -> bool:
        return self.words[0] in _BUILDERS and "--noemit" not in map(str.lower, self.words)

    @property
    def runner(self) -> RunnerName | None:
        is_plain_program = self.words[0] in ("node", "tsx") and "--test" not in self.words
        return None if is_plain_program else _RUNNERS[self.words[0]]


@dataclass(frozen=True, slots=True)
class TestStep:
    """A step that runs tests, without its options for coverage, watching and reports."""

    step: Step
    start: tuple[str, ...]
    """The program and its options."""
    targets: tuple[str, ...]
    """The files, folders and patterns that it names."""

    def covers(self, path: str) -> bool:
        patterns = (re.sub(r"\{.*?\}|\*\*/", "*", target.removeprefix("./")) + "*" for target in self.targets)
        return not self.targets or any(fnmatchcase(path, pattern) for pattern in patterns)

    def takes(self, files: Sequence[str]) -> bool:
        """Whether they can stand in place of its targets. uvu wants a folder, and plain `node` runs one file."""
        if self.start[0] in ("node", "tsx") and not self.step.runner:
            return len(files) == 1 and self.covers(files[0])
        return self.start[0] != "uvu"


def steps_of(scripts: Mapping[str, object], name: str) -> list[Step]:
    """The commands that a script comes to, with its hooks and the scripts that it calls."""
    done, waiting = list[Step](), [Step(("npm", "run", name))]
    for _ in range(_MAX_CALLS):
        if not waiting:
            break
        step = waiting.pop(0)
        if called := list(_called_by(step, scripts)):
            waiting[:0] = called
        elif (bare := _unwrapped(step)) == step:
            done.append(step)
        elif bare.words:
            waiting.insert(0, bare)
    return done


def as_test_step(step: Step) -> TestStep:
    program, *words = step.words
    start, targets = [program], []
    if program in _WITH_SUBCOMMAND:
        start.append(words.pop(0))
    elif program == "vitest":
        start, words = [program, "run"], [word for word in words if word not in ("run", "watch", "dev")]
    while words:
        word = words.pop(0)
        if word.startswith("-"):
            has_value = words and not words[0].startswith("-") and "=" not in word
            takes_it = has_value and (_TAKES_A_VALUE.fullmatch(word) or not _looks_like_tests(words[0]))
            option = [word, words.pop(0)] if takes_it else [word]
            start += [] if _is_unwanted(option) else option
        elif _HELPER.search(word):
            start.append(word)
        else:
            targets.append(word)
    return TestStep(step, tuple(start), tuple(targets))


def _is_unwanted(option: Sequence[str]) -> bool:
    """Mocha's `--ui tdd` is the style of the tests, and Vitest's `--ui` is a web page."""
    is_style = option[0] in ("--ui", "-u") and len(option) == 2
    return option[0] == "--" or (bool(_UNWANTED.fullmatch(option[0].partition("=")[0])) and not is_style)


def _looks_like_tests(word: str) -> bool:
    return bool(re.search(r"[*/]|^(tests?|spec|src|lib|__tests__)$|\.[cm]?[jt]sx?$", word))


def _called_by(step: Step, scripts: Mapping[str, object]) -> Iterator[Step]:
    names, arguments = _scripts_named(step.words, scripts)
    for name in names:
        for hook, extra in ((f"pre{name}", ""), (name, shlex.join(arguments))):
            for words in _commands(f"{scripts.get(hook, '')} {extra}"):
                yield Step(words, step.env, hook)


def _scripts_named(words: Sequence[str], scripts: Mapping[str, object]) -> tuple[list[str], list[str]]:
    """The scripts that a command runs, and the arguments that it passes on."""
    program = words[0]
    rest = [word for word in words[1:] if word not in ("run", "run-script", "--run", "--", "-s", "--silent")]
    if program in _RUNS_SCRIPTS:
        return [name for word in rest for name in scripts if fnmatchcase(name, re.sub(r"^p?npm:", "", word))], []
    is_call = program in _MANAGERS or tuple(words[:2]) == ("node", "--run")
    if not (is_call and rest) or tuple(words[:2]) == ("bun", "test"):
        return [], []
    if rest[0].startswith("/"):  # pnpm takes a regular expression, which is nearly always a prefix
        prefix = re.split(r"[.(\[$]", rest[0].strip("/^"))[0]
        return [name for name in scripts if name.startswith(prefix)], []
    return [name for name in rest[:1] if name in scripts], rest[1:]


def _commands(text: str) -> list[tuple[str, ...]]:
    """Without their redirections."""
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        commands = [list(words) for ends, words in groupby(lexer, lambda word: not word.strip("&|;()")) if not ends]
    except ValueError:
        return []
    plain = (tuple(takewhile(lambda word: not word.startswith(("<", ">")), words)) for words in commands)
    return [words for words in plain if words]


def _unwrapped(step: Step) -> Step:
    """The step without its first layer: a variable, a tool that starts another, or the way to a runner's own file."""
    program, *rest = step.words
    if assigned := _ASSIGNMENT.fullmatch(program):
        plain = "$" not in assigned[2] and assigned[1] != "PATH"
        return replace(step, words=tuple(rest), env={**step.env, assigned[1]: assigned[2]} if plain else step.env)
    if program in _WRAPPERS:
        inner = (n for n, word in enumerate(rest) if _ASSIGNMENT.fullmatch(word) or _is_program(word))
        return replace(step, words=tuple(rest[next(inner, len(rest)) :]))
    for n, word in enumerate(step.words if program == "node" else [program]):
        if (found := _RUNNER_IN_MODULES.search(word)) and _is_program(found[1]):
            options = " ".join(filter(None, (step.env.get("NODE_OPTIONS"), *step.words[1:n])))
            env = {**step.env, "NODE_OPTIONS": options} if options else step.env
            return Step((found[1], *step.words[n + 1 :]), env, step.script)
    return step


def _is_program(word: str) -> bool:
    return word in (*_RUNNERS, *_MANAGERS, *_WRAPPERS, *_BUILDERS) or "node_modules/.bin/" in word
