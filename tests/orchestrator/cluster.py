"""A real Ray cluster on one machine, in a network namespace that has only loopback."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support import PROGRAM, require, require_program

ADDRESS = "127.0.0.1:6390"
UPSTREAM = """
import asyncio, json, sys
from harness_evaluator.scripted import Say, ScriptedProvider, Wait

async def serve():
    async with ScriptedProvider(keep_requests=True) as provider:
        urls = {"quick": provider.serve([Say("Hi")]), "slow": provider.serve([Wait(2), Say("Hi")])}
        print(json.dumps(urls), flush=True)
        while await asyncio.to_thread(sys.stdin.readline):
            print(json.dumps([request.headers.get("x-api-key") for request in provider.requests]), flush=True)

asyncio.run(serve())
"""


class Network:
    """Ray probes a public address to learn its own, so it must never start outside such a namespace."""

    def __init__(self, home):
        self.home, self.started = home, []
        holder = self.spawn(["unshare", "--net", "sh", "-c", "ip link set lo up && echo up && exec cat"])
        require(holder.stdout.readline() == "up\n", "the right to make a network namespace (run as root)")
        self.enter = ["nsenter", "--target", str(holder.pid), "--net"]
        self.env = {**os.environ, "RAY_USAGE_STATS_ENABLED": "0", "RAY_TMPDIR": str(home), "HOME": str(home)}
        # Without this file, a head asks the clouds' metadata addresses where it is, even with usage statistics off.
        (home / "ray_bootstrap_config.yaml").write_text("{}\n")
        self.env["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
        self._upstream = self.spawn([*self.enter, sys.executable, "-c", UPSTREAM])
        self.urls = json.loads(self._upstream.stdout.readline())

    def keys_seen(self):
        """The key of each request that has reached the upstream."""
        print(file=self._upstream.stdin, flush=True)
        return json.loads(self._upstream.stdout.readline())

    def start_node(self, name, hidden, *options, **variables):
        """A node with its own processes, cache and temporary folder, to which `hidden` looks empty."""
        (folder := self.home / name).mkdir()
        env = self.env | {"HARNESS_EVALUATOR_CACHE": str(folder), "TMPDIR": str(folder)} | variables
        alone = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        hide = ["sh", "-c", 'mount -t tmpfs tmpfs "$0" && exec "$@"', str(hidden)]
        ray = [str(Path(sys.executable).with_name("ray")), "start", "--block", "--num-cpus=2", f"--memory={4 << 30}"]
        ray += ["--object-store-memory=100000000", "--node-ip-address=127.0.0.1", *options]
        node = self.spawn([*self.enter, *alone, *hide, *ray], env=env | {"PYTHONUNBUFFERED": "1"}, cwd="/")
        said = []
        for line in node.stdout:
            said.append(line)
            if "Ray runtime started" in line:
                return node
        raise AssertionError("".join(said))

    def drive(self, path, subcommand="run", **env):
        """Start the cluster's driver."""
        return self.spawn([*self.enter, *PROGRAM, subcommand, str(path)], env=self.env | env)

    def close(self, keep=0):
        """End the processes that were started after the first `keep`."""
        while len(self.started) > keep:
            process = self.started.pop()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()

    def spawn(self, argv, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.started.append(subprocess.Popen(argv, **pipes, text=True, start_new_session=True, **options))
        return self.started[-1]


@contextmanager
def private_network():
    require(Path(sys.executable).with_name("ray").exists(), "Ray (pip install '.[ray]')")
    require_program("ip", "iproute2")
    home = Path(tempfile.mkdtemp(prefix="ray-"))  # short, as it holds Unix sockets
    network = Network(home)
    try:
        yield network
    finally:
        network.close()
        shutil.rmtree(home, ignore_errors=True)


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.05)
