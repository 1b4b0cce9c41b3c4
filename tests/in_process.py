"""`trt-dashboard` inside the test's own process, which spares two seconds of imports a command."""

import json

from typer.testing import CliRunner

from trtscope_dashboard.cli import app
from trtscope_results.errors import UserError


def dashboard(*arguments, code=0):
    done = CliRunner().invoke(app, list(map(str, arguments)))
    if isinstance(done.exception, UserError):
        done.exit_code, done.stderr_bytes = done.exception.exit_code, done.stderr_bytes + str(done.exception).encode()
    elif not isinstance(done.exception, SystemExit | None):
        raise done.exception
    assert code in (None, done.exit_code), f"exit {done.exit_code}\n{done.stderr}\n{done.stdout[-3000:]}"
    return done


def answer(*arguments, code=0):
    """What a command gives with --json."""
    return json.loads(dashboard(*arguments, "--json", code=code).stdout)


def sql(query, *arguments):
    return json.loads(dashboard("sql", query, "--format", "json", *arguments).stdout)
