"""Damage that keeps a file's size and time, and so shows only when a running server reads the file again."""

import os
from datetime import timedelta

import pytest

from tests.in_process import dashboard
from tests.notify.test_notify import hook  # noqa: F401 (a fixture)
from tests.pages import drawing
from tests.rows import make_row, nightly
from tests.store.test_damage import flip_bytes, write
from trtscope_dashboard.analysis.compare.pairs import compare
from trtscope_dashboard.queries.comparing import layers_of
from trtscope_dashboard.queries.reader import Reader, shared_reader
from trtscope_dashboard.sql.database import querying
from trtscope_results.errors import StoreError
from trtscope_results.store.store import open_store

PAGE = """
from trtscope_dashboard.queries.reader import shared_reader
from trtscope_dashboard.queries.filters import EVERYTHING
from trtscope_dashboard.views.{view} import render
from trtscope_dashboard.widgets.basic import parts
from trtscope_dashboard.widgets.page import frame
from trtscope_dashboard.widgets.page.scope import Scope
from trtscope_results.errors import UserError
reader = shared_reader()
try:
    render(Scope(reader, EVERYTHING)) if reader.row_count else frame.show_empty_store(reader)
except UserError as error:
    parts.notice(str(error))
frame.show_skipped(reader)
"""


def damage(path, column=None):
    before = path.stat()
    flip_bytes(path, column) if column else path.write_bytes(bytes(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def page(view, **query):
    return drawing.page(view, PAGE, **query)


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """Three rows, in 0.parquet to 2.parquet, that the server has indexed."""
    monkeypatch.setenv("TRTSCOPE_RESULTS", str(tmp_path))
    rows = [make_row(batch_size=size, layer_count=1) for size in (1, 2, 4)]
    for number, row in enumerate(rows):
        write(tmp_path / f"{number}.parquet", [row])
    shared_reader()
    return rows


@pytest.mark.parametrize("hurt", [0, 1], ids=["the case", "the row against"])
def test_the_layers_page_names_the_file(tmp_path, rows, hurt):
    damage(tmp_path / f"{hurt}.parquet")
    assert f"{hurt}.parquet. It is damaged" in page("layers", id=rows[0].id, against=rows[1].id)
    assert "Compute p50" in page("layers")


def test_a_row_is_not_compared_with_itself_when_the_other_is_lost(tmp_path):
    a, b = make_row(), make_row()
    write(tmp_path / "a.parquet", [a])
    hurt, reader = write(tmp_path / "b.parquet", [b]), Reader(open_store(tmp_path))
    damage(hurt)
    assert layers_of(reader, *compare([a], [b]).pairs) == []
    with pytest.raises(StoreError, match="can no longer be read"):
        reader.row(b.id)


def test_sql_names_one_damaged_file_after_another(tmp_path, rows):
    query, reader = "SELECT count(latency_ms) FROM samples", shared_reader()

    def count(snapshot):
        with querying(snapshot, query) as parts:
            return list(parts)[-1][0][0].as_py()

    for number, (column, left) in enumerate([(None, 12), ("latency_samples_ms", 6), (None, 0)]):
        damage(tmp_path / f"{number}.parquet", column)
        assert reader.with_snapshot(query, count) == left
        assert any(f"{number}.parquet" in warning for warning in reader.warnings)


def test_damage_to_the_slow_nights_is_no_recovery(tmp_path, hook):  # noqa: F811
    write(tmp_path / "before.parquet", nightly([1] * 8, ago=1.5))
    slow = write(tmp_path / "slow.parquet", nightly([1.3] * 4, gap=timedelta(hours=8)))
    dashboard("check", "--notify", hook.url, "--results", tmp_path, code=1)
    damage(slow)
    dashboard("check", "--notify", hook.url, "--results", tmp_path, code=1)
    assert len(hook.messages) == 2 and "Recovered" not in str(hook.messages)


def test_a_store_whose_every_file_is_damaged_is_not_called_empty(tmp_path, monkeypatch):
    monkeypatch.setenv("TRTSCOPE_RESULTS", str(tmp_path))
    assert "No measurements yet" in page("overview")
    damage(write(tmp_path / "only.parquet", [make_row()]))
    shared_reader().refresh()
    shown = page("overview")
    assert "None of the results" in shown and "only.parquet" in shown
    assert "No measurements yet" not in shown and "Everything else" not in shown
