"""A file that a released format wrote, with real rows. Never write it again."""

import shutil
from pathlib import Path

import pyarrow.parquet as pq

from collector.store.store import open_store
from collector.store.views import series_id
from dashboard.queries import Reader


def test_format_1_opens_whole_and_keeps_its_series(tmp_path):
    stored = pq.read_table(shutil.copy(Path(__file__).with_name("format_1.parquet"), tmp_path))
    assert open_store(tmp_path).read(stored.column_names).to_pylist() == stored.to_pylist()
    reader = Reader(open_store(tmp_path))
    rows = {row.phase: row for row in reader.rows(stored["id"].to_pylist()) if row.status == "ok"}
    assert (rows["warm"].latency_p50_ms, len(rows["warm"].layers), series_id(rows["warm"])) == (
        1.921,
        58,
        "4091e57695c9e304",
    )
