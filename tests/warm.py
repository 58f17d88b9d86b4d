"""Starts the command in a fork of a process that has imported it, which saves a second and a half each time.

It is still a process of its own, with its own arguments, variables, folder, streams and exit code.
"""

import multiprocessing
import os
import re
import runpy
import subprocess
import sys
import tempfile

_READ_AT_START = re.compile(r"PYTHON|LANG|LC_|TZ$|SSL_|.*_CA_")
_OWN = ("cli.views.progress", "cli.views.decision", "cli.views.price", "orchestrator.stopping", "sandbox.prune")
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["pytest", "genai_prices.data", *(f"harness_evaluator.{name}" for name in _OWN)])


def _start_up_settings(env):
    return {name: value for name, value in env.items() if _READ_AT_START.match(name)}


_USUAL = _start_up_settings(os.environ)


def suits(env):
    """False if it has a variable that Python or a library reads before the fork."""
    return _start_up_settings(env) == _start_up_settings(os.environ) == _USUAL


def run(arguments, *, env, cwd, timeout):
    """As `subprocess.run` would, with its output captured as text."""
    with tempfile.NamedTemporaryFile("r") as stdout, tempfile.NamedTemporaryFile("r") as stderr:
        process = start(arguments, stdout.name, stderr.name, env=env, cwd=cwd)
        try:
            process.join(timeout)
            if process.exitcode is None:
                raise subprocess.TimeoutExpired(arguments, timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(arguments, process.exitcode, stdout.read(), stderr.read())


def start(arguments, stdout, stderr, *, env, cwd=None):
    """Gives a `multiprocessing.Process`, which writes to the files at these two paths."""
    os.umask(umask := os.umask(0))
    streams = {0: os.devnull, 1: stdout, 2: stderr}
    process = _CONTEXT.Process(target=_main, args=([*map(str, arguments)], streams, env, cwd or ".", umask))
    process.start()
    return process


def _main(arguments, streams, env, cwd, umask):
    for number, path in streams.items():
        os.dup2(opened := os.open(path, os.O_RDWR), number)
        os.close(opened)
    os.chdir(cwd)
    os.umask(umask)
    os.environ.clear()
    os.environ.update({name: os.fspath(value) for name, value in env.items()})
    sys.argv[1:], tempfile.tempdir = arguments, None
    runpy.run_module("harness_evaluator", run_name="__main__")
