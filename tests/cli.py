"""The two commands, run as users run them."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict, deque
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tests.fork_server import SOURCE_PATH, ForkServer

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "results/reference"
# Real rows of an H100 and an H200 that never change, with several runtimes, tracks and faults, and no raw timings.
MEASURED = ROOT / "tests/measured"

# Two servers take turns, so that one command's strings hash differently from the next one's, as they do for users.
_SERVER_COUNTS = {"collector": 2, "dashboard": 2, "pages": 1}
_servers = defaultdict(deque)

# A GPU's tests judge real timings of a cold start, so there each worker is a new Python.
FORKS_WORKERS = not shutil.which("nvidia-smi")
_FORK_WORKERS = "from tests.preloads import fork_workers; fork_workers(); "


@contextmanager
def forked_commands():
    """While this is open, a command with no option but `cwd` is forked. Any other, as with `env`, starts Python."""
    with ExitStack() as stack:
        stack.callback(_servers.clear)
        for kind, count in _SERVER_COUNTS.items():
            preload = f"from tests.preloads import for_the_{kind}; for_the_{kind}()"
            _servers[kind].extend(stack.enter_context(closing(ForkServer(preload))) for _ in range(count))
        yield


def fork_server(kind):
    """The one whose turn it is, or None if Python has to start anew."""
    servers = _servers[kind]
    servers.rotate()
    return servers[0] if servers and servers[0].suits(os.environ) else None


def command(package, *arguments, first=""):
    start = f"import sys; sys.path[:0] = {SOURCE_PATH!r}; {first}from trtscope_{package}.cli import main; main()"
    return [sys.executable, "-c", start, *map(str, arguments)]


def run_forked(server, words, cwd=None):
    """As `subprocess.run` would, with the output captured as text."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        code = server.start(words, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, cwd=cwd).wait()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(words, code, stdout.read(), stderr.read())


def _run(package, arguments, code, options):
    if options.keys() <= {"cwd"} and (server := fork_server(package)):
        first = _FORK_WORKERS if package == "collector" and FORKS_WORKERS else ""
        done = run_forked(server, command(package, *arguments, first=first), **options)
    else:
        done = subprocess.run(command(package, *arguments), capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert code is None or done.returncode == code, f"exit {done.returncode}\n{done.stderr}\n{done.stdout[-3000:]}"
    return done


def collect(*arguments, code=0, **options):
    return _run("collector", arguments, code, options)


def dashboard(*arguments, code=0, **options):
    return _run("dashboard", arguments, code, options)


def measure(*arguments, code=0, **options):
    """The warm rows of a quick run."""
    done = collect("run", *arguments, "--quick", "--json", code=code, **options)
    return [row for row in json.loads(done.stdout)["rows"] if row["phase"] == "warm"]
