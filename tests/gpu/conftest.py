import pytest

from collector.backends.choice import choose_backend
from collector.errors import UserError
from collector.measure.process import Budget, Worker
from collector.measure.survey import find_platform


@pytest.fixture(scope="session", autouse=True)
def platform():
    try:
        with Worker(Budget(120)) as worker:
            found = worker.call(find_platform, choose_backend(None), 0)
    except UserError as error:
        pytest.skip(str(error))
    if found.no_gpu:
        pytest.skip(found.no_gpu)
    return found
