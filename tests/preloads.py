"""What each kind of fork server does once, so that its forks need not."""

import contextlib
import importlib
import pkgutil
import subprocess
import sys
from types import SimpleNamespace

import typer

from tests.fork_server import ForkServer


def _import(*names):
    """Of our own packages, every module."""
    for name in names:
        module = importlib.import_module(name)
        if name.startswith("trtscope_") and hasattr(module, "__path__"):
            _import(*(each.name for each in pkgutil.iter_modules(module.__path__, f"{name}.")))


def _run_a_command(package):
    """And one that reads a flag, since only then does Typer load its parsers."""

    def read_a_flag(version: bool = False):
        pass

    sys.argv[1:] = ["--version"]
    with contextlib.suppress(SystemExit):
        importlib.import_module(f"trtscope_{package}.cli").main()
    with contextlib.suppress(SystemExit):
        typer.run(read_a_flag)
    sys.stdout.flush()


def for_the_collector():
    """Not the backends: a worker loads TensorRT, CUDA and ONNX Runtime itself, and they start threads."""
    _run_a_command("collector")
    subjects = ("commands", "export", "importers", "measure", "models", "precision")
    _import("trtscope_results", *(f"trtscope_collector.{name}" for name in subjects), "numpy.random")


def for_the_dashboard():
    _run_a_command("dashboard")
    _import(*(f"trtscope_dashboard.{name}" for name in ("analysis", "commands", "queries", "sql")), "trtscope_results")
    _import("pandas", "pyarrow.acero")


def for_the_pages():
    from trtscope_dashboard.web import warm_up

    for_the_dashboard()
    _import("trtscope_dashboard.web.server", "uvicorn")
    warm_up.import_pages()
    warm_up._load_plotly()
    warm_up._describe_the_first_view()


def fork_workers(server=None, patch=setattr):
    """With no `server`, call it in a fork of the collector's. The workers of that command are then forks of it."""
    from trtscope_collector.measure.workers import process

    start = (server or ForkServer.of_this_process()).start
    patch(process, "subprocess", SimpleNamespace(**vars(subprocess) | {"Popen": start}))
