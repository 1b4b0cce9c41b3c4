"""What is wrong with one row, list or file costs no more than that, and is said."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.cli import dashboard
from tests.in_process import answer, sql
from tests.rows import days_ago, failure, make_row, nightly
from trtscope_dashboard.queries.reader import Reader
from trtscope_dashboard.sql.export import to_parquet
from trtscope_dashboard.sql.sandbox import run_sandboxed
from trtscope_results.store import parquet
from trtscope_results.store.compaction import compact_store
from trtscope_results.store.store import open_store
from trtscope_results.store.tables import to_table

ODD = [{"phase": "sustained"}, {"status": "retried"}, {"model": None}, {"case_id": None}, {"schema_version": 99}]


def write(path, rows):
    path.write_bytes(parquet.encode(to_table(rows)))
    return path


@pytest.mark.parametrize("odd", ODD, ids=str)
def test_compaction_keeps_a_row_that_is_not_understood_away_from_the_others(tmp_path, odd):
    store, file = open_store(tmp_path), write(tmp_path / "odd.parquet", [make_row(**odd)])
    for night in (1, 2):
        store.append([make_row()])
        store.append([make_row()])
        assert [each.path for each in compact_store(store).left_alone] == [str(file)]
        assert Reader(store).row_count == len(store.rows()) == 2 * night


@pytest.mark.parametrize("good_rows", [3, 150], ids=["held", "large"])
def test_a_file_that_was_merged_with_such_rows_opens_again(tmp_path, good_rows):
    rows = [make_row(batch_size=size) for size in range(1, good_rows + 1)]
    write(tmp_path / "merged.parquet", [*(make_row(**odd) for odd in ODD), *rows])
    reader = Reader(open_store(tmp_path))
    assert reader.row_count == good_rows and reader.rows([rows[1].id]) == [rows[1]]
    assert open_store(tmp_path).rows() == rows
    done = dashboard("sql", "SELECT count(*) FROM measurements", "--format", "csv", "--results", tmp_path)
    assert done.stdout.split()[1] == str(good_rows)
    assert f"merged.parquet: 5 of its {good_rows + 5} rows" in done.stderr and "'sustained'" in done.stderr


def flip_bytes(path, column):
    group = pq.read_metadata(path).row_group(0)
    (chunk,) = (
        group.column(i) for i in range(group.num_columns) if group.column(i).path_in_schema.split(".")[0] == column
    )
    content, end = bytearray(path.read_bytes()), chunk.data_page_offset + chunk.total_compressed_size
    content[end - 8 : end - 4] = bytes(byte ^ 255 for byte in content[end - 8 : end - 4])
    path.write_bytes(content)


def test_damaged_timings_cost_only_themselves_and_name_their_file(tmp_path):
    sound, hurt = make_row(), make_row(batch_size=2)
    open_store(tmp_path).append([sound])
    flip_bytes(write(tmp_path / "hurt.parquet", [hurt]), "latency_samples_ms")
    query = "SELECT count(latency_ms) AS timings, count(DISTINCT id) AS rows FROM samples"
    done = dashboard("sql", query, "--format", "csv", "--results", tmp_path)
    assert done.stdout.split()[1] == "6,2" and "hurt.parquet: Its latency_samples_ms are damaged" in done.stderr

    on_the_page = Reader(open_store(tmp_path))
    assert run_sandboxed(on_the_page, query).table.to_pylist() == [{"timings": 6, "rows": 2}]
    (row,) = Reader(open_store(tmp_path)).rows([hurt.id])
    assert (row.latency_samples_ms, row.layers, row.latency_p50_ms) == (None, hurt.layers, 1)


def test_other_damage_that_only_a_query_meets_names_its_file(tmp_path):
    open_store(tmp_path).append([make_row()])
    rows = [days_ago(2000 + day) for day in range(150)]
    flip_bytes(write(tmp_path / "hurt.parquet", rows), "latency_p99_ms")
    done = dashboard("sql", "SELECT count(latency_p99_ms) FROM measurements", "--format", "csv", "--results", tmp_path)
    assert done.stdout.split()[1] == "1" and "hurt.parquet. It is damaged" in done.stderr


@pytest.mark.parametrize("query", ["FROM measurements", "SELECT * EXCLUDE (series_id) FROM measurements"])
def test_a_download_that_is_saved_into_the_store_hides_no_timings(tmp_path, query):
    store = open_store(tmp_path)
    store.append([make_row(), make_row()])
    views = dashboard("sql", "--print-views", "--results", tmp_path).stdout
    (tmp_path / "0-download.parquet").write_bytes(to_parquet(run_sandboxed(Reader(store), query).table))
    assert duckdb.connect().execute(views).sql("SELECT count(*) FROM samples").fetchall() == [(12,)]
    assert sql("SELECT count(*) AS n FROM samples", "--results", tmp_path) == [{"n": 12}]
    compact_store(store)
    assert [len(row.latency_samples_ms) for row in store.rows()] == [6, 6]
    assert "query's result" in Reader(store).skipped[0].reason


def test_a_row_from_the_future_is_named_and_hides_no_failure():
    ahead = days_ago(-365)
    open_store().append([*nightly([1] * 8, ago=1), failure(0), ahead])
    assert len(answer("check", code=1)["broken"]) == 1
    assert ahead.id in dashboard("check", code=1).stderr
    assert sql("SELECT status FROM latest") == [{"status": "failed"}]


def test_such_a_row_counts_once_its_time_has_come(monkeypatch):
    from trtscope_results.comparable import latest as newest_rows

    ahead = days_ago(-1)
    open_store().append([days_ago(1), ahead])
    reader = Reader(open_store())
    assert reader.latest_rows()[0].id != ahead.id
    monkeypatch.setattr(newest_rows, "CLOCK_SLACK", newest_rows.CLOCK_SLACK * 1000)
    reader.refresh()
    assert (reader.latest_rows()[0].id, reader.warnings) == (ahead.id, [])


def test_impossible_dates_and_nulls_inside_lists_raise_nothing(tmp_path):
    table = to_table([make_row(batch_size=size) for size in (1, 2)])
    for name, values in (("measured_at", [2**62, 10**15]), ("next_latencies_ms", [None, [None]])):
        table = table.set_column(table.schema.get_field_index(name), name, pa.array(values, table[name].type))
    pq.write_table(table, tmp_path / "odd.parquet")
    reader = Reader(open_store(tmp_path))
    assert [row.batch_size for row in reader.latest_rows()] == [2] and "impossible date" in reader.warnings[0]
