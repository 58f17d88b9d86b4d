"""What an agent can see, write and submit, in every sandbox."""

import aiohttp
import pytest
from mcp import Client

from harness_evaluator.evaluator.judge_loop.submissions import serving
from harness_evaluator.sandbox.containers.box import KIT
from tests.engines import BARE_IMAGE
from tests.loop.rig import SECRET, SUBMIT, Folder, answer, bundle
from tests.support import command, run

BUILT = {"envs/env_manifest.json": {"envs": {"runtime": {"requirements": "envs/none.txt"}}}, "envs/none.txt": ""}
LOOK_AROUND = f"""
exec > logs/agent/seen.txt
if [ ! -e workspace/first ]; then touch workspace/first; {answer(41)}; {SUBMIT}; exit; fi
for file in public/new public/README.md public/envs/runtime/.venv/new workspace/new logs/agent/new; do
    (echo x > $file) 2>/dev/null && echo "wrote $file"
done
echo "here:" $(ls -A . logs public)
find / -path /proc -prune -o -path /sys -prune -o -path /usr -prune -o \\( -name std_code -o -name .judge_private \\
    -o -name reference_outputs -o -name task_manifest.json -o -name 'judge_result_*' \\) -print 2>/dev/null
grep -rl {SECRET[:4]}""{SECRET[4:]} /workspace /tmp /home 2>/dev/null
python -c 'import sys; print(sys.prefix)'
command -v curl >/dev/null || echo "no curl" >&2
{answer(42)}; bash -lc "{SUBMIT}" > /dev/null
"""
SEEN = [
    "wrote workspace/new",
    "wrote logs/agent/new",
    "here: .: logs outputs public workspace logs: agent public: README.md envs visible_data",
    "/workspace/run/public/envs/runtime/.venv",
]


@pytest.mark.parametrize(
    ("sandbox_kind", "image", "brought"),
    [("bubblewrap", None, True), ("docker", BARE_IMAGE, True), ("podman", None, False)],
    indirect=["sandbox_kind"],
)
async def test_only_the_public_files_are_there_even_after_a_judge_has_run(tmp_path, sandbox_kind, image, brought):
    root = bundle(tmp_path, runtime=brought, files=None if brought else BUILT, docker_image=image)
    if image:  # an environment for a Python that only the container has
        (root / "envs/runtime/.venv/pyvenv.cfg").write_text(f"home = {KIT}/python/bin\n")
        for python in root.glob("envs/runtime/.venv/bin/python*"):
            python.unlink()
            python.symlink_to(f"{KIT}/python/bin/python3")
    (root / "visible_data/hint").symlink_to("../evaluation/data")
    stored = await run(tmp_path, harnesses=[command("agent", LOOK_AROUND)], sandbox=sandbox_kind.value)
    folder = Folder.of(stored)
    assert folder.ending == ("success", 2), folder.summary["message"]
    assert folder.text("logs/agent/seen.txt").splitlines() == SEEN
    assert not image or "no curl" in stored.attempt().stderr


async def test_a_loop_runs_with_no_sandbox_and_leaves_the_bundle_as_it_was(tmp_path):
    bundle(tmp_path)
    bundle(tmp_path, "built", runtime=False, files=BUILT)
    vandal = command("vandal", "echo 1 > public/visible_data/numbers.txt")
    stored = await run(
        tmp_path, harnesses=[vandal, {"name": "oracle", "adapter": "oracle"}], sandbox="local", parallel_runs=1
    )
    assert {(row.harness, row.exit_class) for row in stored.rows} == {("vandal", "fail"), ("oracle", "pass")}


async def test_links_and_paths_outside_outputs_are_refused(tmp_path):
    root = bundle(tmp_path)
    tries = {
        f"ln -s {root}/evaluation/data/answer.txt outputs/answer.txt; {SUBMIT}": ["path_outside_outputs"],
        f"rm outputs/answer.txt; mkfifo outputs/answer.txt; {SUBMIT}": ["missing_output_file"],
        f"rm -r outputs; ln -s {root}/evaluation/data outputs; {SUBMIT}": ["missing_output_file"],
        f"rm outputs; mkdir outputs; {answer(42)}; {SUBMIT} public/README.md": ["path_outside_outputs"],
        f"{SUBMIT} outputs/../public/README.md /workspace/run/workspace": ["path_outside_outputs"] * 2,
        f"ln -s ../public outputs/link; {SUBMIT} outputs/link/README.md": ["path_outside_outputs"],
        f"cd outputs; mkdir plots; {SUBMIT} answer.txt outputs/answer.txt $PWD/answer.txt plots/": [],
    }
    line = "finalize_submission --summary ' '; " + "; ".join(f"{attempt}; echo exit $?" for attempt in tries)
    stored = await run(tmp_path, harnesses=[command("agent", line)])
    folder, printed = Folder.of(stored), stored.attempt().stdout.splitlines()
    assert (folder.ending, folder.codes) == (("success", 1), list(tries.values()))
    assert printed[0].startswith("Give `summary` as text")
    assert [line for line in printed if line.startswith("exit")] == ["exit 1"] * 6 + ["exit 0"]
    assert folder.summary["validation_attempts"][-1]["normalized_files"] == ["outputs/answer.txt", "outputs/plots"]
    assert folder.raw("judge_result_raw")[0]["result"]["seen"] == ["answer.txt", "plots"]
    assert not (folder.path / "outputs/link").is_symlink()


async def test_the_server_answers_only_to_its_own_attempts_secret():
    heard = []

    async def submit(arguments):
        heard.append(arguments)
        return True, "Thanks."

    async with serving() as server, serving() as other, aiohttp.ClientSession() as http:
        server.submit, origin = submit, f"http://127.0.0.1:{server.port}"
        for path in ("", "mcp", "submit", "/submit", "é/mcp", f"{other.secret}/submit", f"{server.secret[:-1]}/mcp"):
            async with http.post(f"{origin}/{path}", json={"summary": "Not mine."}) as reply:
                assert reply.status == 404
        async with Client(f"{origin}/{server.secret}/mcp") as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["finalize_submission"]
            result = await client.call_tool("finalize_submission", {"summary": "Mine."})
    assert (result.content[0].text, result.is_error, heard) == ("Thanks.", False, [{"summary": "Mine."}])
