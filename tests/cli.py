"""The two commands, run as users run them."""

import json
import subprocess
import sys
from collections import defaultdict, deque
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tests.fork_server import ForkServer

ROOT = Path(__file__).parents[1]

_SHARED_LIBRARIES = ("msgspec", "numpy", "pyarrow.compute", "pyarrow.fs", "pyarrow.parquet", "rich.table", "typer")
_LIBRARIES = {
    "collector": (*_SHARED_LIBRARIES, "filelock", "pynvml", "rich.progress"),
    "dashboard": (*_SHARED_LIBRARIES, "duckdb", "pandas", "pyarrow.dataset"),
}
_idle_servers = defaultdict(deque)


@contextmanager
def forked_commands():
    """While this is open, a command with no option but `cwd` is forked. Any other, as with `env`, starts Python anew.

    Two servers take turns, so that one command's strings hash differently from the next one's, as they do for users.
    """
    with ExitStack() as stack:
        stack.callback(_idle_servers.clear)
        for package, libraries in _LIBRARIES.items():
            _idle_servers[package].extend(stack.enter_context(closing(ForkServer(libraries))) for _ in range(2))
        yield


def command(package, *arguments):
    start = f"import sys; sys.path.insert(0, {str(ROOT)!r}); from {package}.cli import main; main()"
    return [sys.executable, "-c", start, *map(str, arguments)]


def _run(package, arguments, code, options):
    servers = _idle_servers[package]
    if servers and options.keys() <= {"cwd"} and servers[0].suits_environment():
        server = servers.popleft()
        done = server.run(command(package, *arguments), **options)
        servers.append(server)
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


def answer(*arguments, code=0):
    """What a `trt-dashboard` command gives with --json."""
    return json.loads(dashboard(*arguments, "--json", code=code).stdout)


def sql(query, *arguments):
    return json.loads(dashboard("sql", query, "--format", "json", *arguments).stdout)
