"""The HTML report marks a load as the Load page does, whatever its filter leaves out."""

import pytest

from collector.store.store import open_store
from tests.in_process import dashboard
from tests.rows import INVALID, days_ago
from tests.served import search

WARM = days_ago(3, host="a")
LOADED = [WARM, *search(WARM, 1, 1000.0)]


def loads(folder, *flags):
    dashboard("report", "--html", folder / "report.html", *flags)
    page = (folder / "report.html").read_text().rpartition("<body")[2]
    return page[page.index("Load: ") :]


@pytest.mark.parametrize(
    ("later", "where", "mark"),
    [
        ({"host": "b", "model_hash": "new"}, "host=a", "older model file"),
        ({"host": "a", **INVALID}, "phase=load", "now invalid"),
    ],
)
def test_a_filter_hides_no_later_row_that_outdates_a_load(tmp_path, later, where, mark):
    open_store().append(LOADED)
    assert f">{mark}<" not in loads(tmp_path, "--where", where)
    open_store().append([days_ago(1, **later)])
    assert f">{mark}<" in loads(tmp_path, "--where", where)


def test_a_retired_host_s_load_is_marked(tmp_path):
    open_store().append(LOADED)
    assert ">retired<" not in loads(tmp_path)
    dashboard("retire", "host=a", "--why", "It went back to the vendor.")
    assert ">retired<" in loads(tmp_path)
