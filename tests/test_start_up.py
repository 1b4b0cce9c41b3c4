"""What a command imports, and that a forked command differs in nothing else from one that starts Python."""

import importlib
import os
import re
import sys
from contextlib import closing

from tests.cli import collect, fork_server, run_forked
from tests.fork_server import ForkServer
from tests.importers.logs import log


def test_the_collector_stores_rows_without_importing_pandas():
    done = collect("import", "-", input=log(), env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    parts_imported = set(re.findall(r"\| +(\w+)\.", done.stderr))
    assert "pyarrow" in parts_imported and "pandas" not in parts_imported


def test_a_forked_script_has_its_own_surroundings_and_exits_in_full(tmp_path, monkeypatch):
    script = (
        "import atexit, os, sys; atexit.register(print, 'ended', file=sys.stderr);"
        "print(sys.argv[1:], os.getppid(), os.getcwd(), os.getenv('TRTSCOPE_KEPT'), 'wave' in sys.modules); sys.exit(3)"
    )
    with closing(ForkServer("import wave")) as server:
        monkeypatch.delenv("TRTSCOPE_KEPT")
        assert server.suits(os.environ)
        assert run_forked(server, [sys.executable, "-c", "import os; os.kill(os.getpid(), 9)"]).returncode == -9
        done = run_forked(server, [sys.executable, "-c", script, "a b", "é"], cwd=tmp_path)
        assert (done.returncode, done.stdout, done.stderr) == (
            3,
            f"['a b', 'é'] {os.getpid()} {tmp_path} None True\n",
            "ended\n",
        )
        monkeypatch.setenv("TZ", "Pacific/Chatham")
        assert not server.suits(os.environ)


def test_no_import_in_the_tests_own_process_ends_the_forking():
    for name in ("trtscope_dashboard.web.server", "torch._dynamo", "sklearn"):
        importlib.import_module(name)
    assert fork_server("dashboard")
