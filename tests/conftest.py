"""Set-up for every test. It must load on a GPU host that has only the collector's libraries and pytest."""

import gc
import importlib.util
import os
import uuid

import pytest

from tests.cli import FORKS_WORKERS, fork_server, forked_commands
from tests.onnx_files import write_awkward
from tests.preloads import fork_workers
from tests.s3 import BUCKET, s3_server
from trtscope_collector.cache import Cache
from trtscope_collector.measure.plan import Planner

pytest.register_assert_rewrite("tests.accuracy_cases", "tests.awkward_cases", "tests.layer_cases")

if importlib.util.find_spec("hypothesis"):
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "quick",
        derandomize=True,
        database=None,
        max_examples=50,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
    )
    settings.load_profile("quick")


# These take the longest. Begun last, one would leave the other cores idle at the end.
_FIRST = ("tests/test_", "tests/browser/", "tests/commands/", "tests/pytorch/", "tests/optimize/", "tests/store/")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(_FIRST))
    gc.freeze()  # Or each full collection would walk PyTorch, Streamlit and every test.


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """One cache for the session, so that an engine is built once. The rest is for fixtures wider than one test."""
    folder = tmp_path_factory.mktemp("session")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRTSCOPE_CACHE", str(folder / "cache"))
        patch.setenv("TRTSCOPE_RESULTS", str(folder / "results"))
        patch.setenv("TRTSCOPE_KEPT", str(folder / "kept"))
        patch.setenv("TRTSCOPE_LOCKS", str(folder / "locks"))
        patch.setenv("OPENBLAS_NUM_THREADS", "1")  # As in a worker. Its threads spin at each import of NumPy.
        patch.setenv("ORT_DISABLE_TELEMETRY", "1")  # Or importing ONNX Runtime starts a thread that calls its maker.
        # No test may find the developer's AWS account, or ask a metadata service for one.
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        yield


@pytest.fixture(scope="session", autouse=True)
def _forked_commands(_private_cache):
    with forked_commands():
        yield


@pytest.fixture
def forked_workers(monkeypatch):
    """For a test that measures in its own process, and is not about how a worker starts or ends."""
    if FORKS_WORKERS and (server := fork_server("collector")):
        fork_workers(server, monkeypatch.setattr)


@pytest.fixture(autouse=True)
def _private_store(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("private")
    monkeypatch.setenv("TRTSCOPE_RESULTS", str(folder / "results"))
    monkeypatch.setenv("TRTSCOPE_KEPT", str(folder / "kept"))


@pytest.fixture(scope="session")
def _s3_settings(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as settings:
        yield settings


@pytest.fixture
def s3_url(_s3_settings, monkeypatch):
    """An empty store on a real S3 server, which this process and its children can reach."""
    for name, value in _s3_settings.items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture(params=["local", "s3"])
def store_location(request, tmp_path):
    """An empty store of each kind."""
    return str(tmp_path / "store") if request.param == "local" else request.getfixturevalue("s3_url")


@pytest.fixture(scope="module")
def planner():
    return Planner(Cache.from_environment(), print)


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """A folder of awkward models."""
    return write_awkward(tmp_path_factory.mktemp("awkward"))
