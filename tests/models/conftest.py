import pytest

from collector.cache import Cache
from collector.case import Case
from collector.models.convert import convert_model
from collector.models.shapes import bind_shapes
from collector.models.source import open_model


@pytest.fixture
def cache():
    return Cache.from_environment()


@pytest.fixture
def convert(cache):
    def converted(path, **settings):
        model, case = open_model(str(path), cache), Case(model=str(path), name="model", **settings)
        return convert_model(model, case, bind_shapes(model.inputs, case), cache)

    return converted
