"""What each kind of fork server does once, so that its forks need not."""

import contextlib
import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import typer

from tests.fork_server import ForkServer

_ROOT = Path(__file__).parents[1]


def _import(*names):
    """Of our own packages, every module."""
    for name in names:
        importlib.import_module(name)
        _import(*(each.name for each in pkgutil.iter_modules([str(_ROOT.joinpath(*name.split(".")))], f"{name}.")))


def _run_a_command(package):
    """And one that reads a flag, since only then does Typer load its parsers."""

    def read_a_flag(version: bool = False):
        pass

    sys.argv[1:] = ["--version"]
    with contextlib.suppress(SystemExit):
        importlib.import_module(f"{package}.cli").main()
    with contextlib.suppress(SystemExit):
        typer.run(read_a_flag)
    sys.stdout.flush()


def for_the_collector():
    """Not the backends: a worker loads TensorRT, CUDA and ONNX Runtime itself, and they start threads."""
    _run_a_command("collector")
    _import(*(f"collector.{name}" for name in ("commands", "findings", "importers", "measure", "models", "store")))
    _import("numpy.random")


def for_the_dashboard():
    _run_a_command("dashboard")
    _import(*(f"dashboard.{name}" for name in ("analysis", "commands", "queries", "sql")), "collector.findings")
    _import("pandas", "pyarrow.acero")


def for_the_pages():
    from dashboard.warm_up import load_parts

    for_the_dashboard()
    _import("dashboard.server", "uvicorn")
    load_parts()


def fork_workers(server=None, patch=setattr):
    """With no `server`, call it in a fork of the collector's. The workers of that command are then forks of it."""
    from collector.measure import process

    start = (server or ForkServer.of_this_process()).start
    patch(process, "subprocess", SimpleNamespace(**vars(subprocess) | {"Popen": start}))
