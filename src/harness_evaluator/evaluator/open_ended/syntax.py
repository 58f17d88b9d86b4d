"""Whether source files parse, by the task's own interpreter. A file is read, and never imported or run."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness_evaluator.sandbox import Box, Command

NOT_FOUND = 127
TIMED_OUT, CRASHED = "the parser timed out on it", "the parser crashed on it"

# Each script reads a JSON list of paths, and prints a line of JSON for each: what is wrong with it, or "".
PYTHON = """
import json, os, sys
for path in json.load(sys.stdin):
    problem = ""
    try:
        with open(path, "rb") as file:
            compile(file.read(), os.path.basename(path), "exec", dont_inherit=True)
    except Exception as error:
        problem = "%s: %.300s" % (type(error).__name__, error)
    print(json.dumps(problem), flush=True)
"""
BUN = """
for (const path of await Bun.stdin.json()) {
  let problem = "";
  try {
    const loader = path.endsWith(".tsx") ? "tsx" : path.endsWith("ts") ? "ts" : "jsx";
    new Bun.Transpiler({ loader }).scan(await Bun.file(path).text());
  } catch (error) {
    const first = error.errors?.[0] ?? error;
    problem = `SyntaxError: ${first.message.slice(0, 300)} (line ${first.position?.line})`;
  }
  console.log(JSON.stringify(problem));
}
"""


@dataclass(frozen=True, slots=True)
class Parser:
    language: str
    suffixes: tuple[str, ...]
    commands: tuple[tuple[str, ...], ...]
    """The first that the box has is used."""


PARSERS = (
    Parser("Python", (".py",), tuple((name, "-I", "-S", "-c", PYTHON) for name in ("python", "python3"))),
    Parser(
        "JavaScript and TypeScript",
        (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts"),
        (("bun", "--no-install", "-e", BUN),),
    ),
)


async def parse(box: Box, parser: Parser, paths: Sequence[str], like: Command) -> dict[str, str] | None:
    """What is wrong with each file, or "" if nothing is. None if the box has no such parser.

    `like` gives the environment, and the folder that `paths` start from.
    """
    request = json.dumps([f"{box.path(like.cwd)}/{path}" for path in paths]).encode()
    for argv in parser.commands:
        lines: list[bytes] = []
        # Away from the repository, whose settings could load the agent's code into the parser.
        ran = await box.run(replace(like, argv=argv, cwd="/tmp", stdin=request, on_line=lines.append))
        if ran.exit_code == NOT_FOUND:
            continue
        problems = dict(zip(paths, map(json.loads, lines), strict=False))
        if len(lines) < len(paths):
            problems[paths[len(lines)]] = TIMED_OUT if ran.timed_out else CRASHED
        return problems
    return None
