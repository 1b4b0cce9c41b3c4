"""The wheel, used from outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.cli import ROOT
from tests.onnx_files import save_model
from tests.rows import make_row
from trtscope_results.store.store import open_store

OVERWRITE_THE_INPUT = """
import numpy
from trtscope_collector.models.graph.runtime import Session

given = numpy.ones(2, "float32")
outputs = Session("through.onnx").run({"x": given})
given[:] = 7
print(outputs["x"])
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done


def install(venv, package):
    """Compiling every module would take longer than compiling those that are imported."""
    run(sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "-q", "--no-compile", package)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_installs_only_names_that_begin_with_trtscope(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {path.partition("/")[0] for path in archive.namelist()}
    assert "trtscope" in names and [name for name in names if not name.startswith("trtscope")] == []


def test_a_script_beside_a_users_own_dashboard_and_collector_opens_results(wheel, tmp_path):
    run(sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "-t", tmp_path / "site", wheel)
    for name in ("dashboard", "collector"):
        (tmp_path / f"{name}.py").write_text("OWNER = 'the user'")
    (tmp_path / "script.py").write_text(
        "import collector, dashboard, trtscope\n"
        "print(trtscope.__file__, collector.OWNER, dashboard.OWNER, trtscope.open_results().latest()[0].id, sep=',')"
    )
    open_store().append([row := make_row()])
    done = run(sys.executable, "script.py", cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(tmp_path / "site")})
    assert done.stdout == f"{tmp_path}/site/trtscope/__init__.py,the user,the user,{row.id}\n"


def test_the_collector_measures_on_python_3_10_without_the_dashboards_libraries(wheel, tmp_path):
    python = shutil.which("python3.10", path=f"{ROOT}/.tools/python3.10/bin{os.pathsep}{os.environ['PATH']}")
    if python is None or subprocess.run([python, "-V"], capture_output=True).returncode:
        pytest.skip("There is no Python 3.10.")
    run(python, "-m", "venv", "--without-pip", tmp_path)
    install(tmp_path, wheel)
    installed = {path.name for path in tmp_path.glob("lib/*/site-packages/*")}
    assert "onnx" in installed and not installed & {"duckdb", "streamlit", "plotly", "pandas"}
    flags = ["--backend=cpu", "--precision=fp16,int8", "--quick", "--json"]
    rows = json.loads(run(tmp_path / "bin/trt-collect", "run", "builtin:tiny", *flags, cwd=tmp_path).stdout)["rows"]
    assert {(row["precision"], row["output_check"]) for row in rows} == {("fp16", "pass"), ("int8", "pass")}
    script = "from trtscope import *; print(measure('builtin:tiny', backend='cpu', quick=True).ok); open_results()"
    done = subprocess.run([tmp_path / "bin/python", "-c", script], capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout == "True\n" and "UsageError: open_results needs Python 3.11" in done.stderr
    refused = subprocess.run([tmp_path / "bin/trt-dashboard"], capture_output=True, text=True)
    assert refused.returncode == 2 and "Python 3.11" in refused.stderr

    # Python 3.10 gets ONNX Runtime 1.23, in which an input that is also an output shares its memory.
    save_model(tmp_path / "through.onnx", "(float[N] x) => (float[N] x, float[N] y) { y = Relu(x) }")
    assert run(tmp_path / "bin/python", "-c", OVERWRITE_THE_INPUT, cwd=tmp_path).stdout == "[1. 1.]\n"

    # JetPack 6 has this pandas, which was built for NumPy 1 and cannot be imported beside NumPy 2.
    install(tmp_path, "pandas==1.3.5")
    assert subprocess.run([tmp_path / "bin/python", "-c", "import pandas"], capture_output=True).returncode
    done = run(tmp_path / "bin/trt-collect", "run", "builtin:tiny", *flags, cwd=tmp_path)
    assert "Traceback" not in done.stderr
    assert {row["id"] for row in json.loads(done.stdout)["rows"]} <= {row.id for row in open_store().rows()}
    done = subprocess.run([tmp_path / "bin/python", "-c", script], capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout == "True\n"  # Unlike the command, a user's script lets Arrow try that pandas.


def test_the_dashboard_opens_its_example_without_tensorrt_or_cuda(wheel, tmp_path):
    run(sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", tmp_path, wheel)
    absent = ("tensorrt", "tensorrt_rtx", "cuda", "pynvml", "onnx", "onnxruntime")
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({absent}))")
    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(tmp_path)}}
    done = run(
        sys.executable, "-m", "trtscope_dashboard", "--example", "report", "--json", "--html", "report.html", **options
    )
    assert str(tmp_path / "trtscope_dashboard/reference") in done.stderr
    assert "cold-start" in {finding["code"] for finding in json.loads(done.stdout)["findings"]}
