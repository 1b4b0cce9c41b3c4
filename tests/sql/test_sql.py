import dataclasses
import shutil
import socket
import subprocess
import sys

import duckdb
import pytest

from tests.cli import EXAMPLE
from tests.rows import make_row
from trtscope_dashboard.queries.reader import Reader
from trtscope_dashboard.sql import database
from trtscope_dashboard.sql.catalog import VIEWS
from trtscope_dashboard.sql.examples import EXAMPLES
from trtscope_dashboard.sql.sandbox import LIMITS, run_sandboxed, start_spare
from trtscope_results.errors import UsageError
from trtscope_results.store.series import series_id
from trtscope_results.store.store import open_store
from trtscope_results.views.statements import needed_for, views_sql


@pytest.fixture(scope="module")
def reference():
    return Reader(open_store(EXAMPLE))


def query(reader, text):
    return reader.with_snapshot(text, lambda snapshot: database.connect(snapshot, {}, text).sql(text).fetchall())


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.title)
def test_each_example_gives_rows(reference, example):
    assert query(reference, example.sql)


def test_the_views_count_a_copied_row_once_and_pair_speedups(tmp_path):
    rows = [make_row(idle_gap_s=0.5), make_row(idle_gap_s=0.5, precision="fp32", latency_p50_ms=3.0)]
    open_store(tmp_path / "one").append(rows)
    shutil.copytree(tmp_path / "one", tmp_path / "model=two")
    reader = Reader(open_store(tmp_path))
    assert sorted(query(reader, "SELECT series_id, model FROM measurements")) == sorted(
        (series_id(row), "resnet50") for row in rows
    )
    assert query(reader, "SELECT precision, speedup FROM speedups") == [("fp16", 3)]
    assert query(reader, "SELECT (SELECT count(*) FROM samples), (SELECT count(*) FROM layers)") == [(12, 4)]
    assert duckdb.sql(f"SELECT count(*) FROM '{tmp_path}/one/**/*.parquet'").fetchall() == [(2,)]


def test_a_query_waits_only_for_the_views_that_it_can_reach(reference):
    every = views_sql("_files")
    assert "VIEW speedups" not in needed_for('FROM "Latest"', every)
    assert needed_for(" ".join(VIEWS), every).count("CREATE ") == every.count("CREATE ")
    assert query(reference, "FROM nodes, query_table('lay' || 'ers') LIMIT 0") == []
    listed = query(reference, "SELECT view_name FROM duckdb_views() WHERE view_name <> 'latest'")
    assert {name for (name,) in listed} >= VIEWS.keys() - {"latest"}


@pytest.mark.parametrize(
    "text",
    [
        "FROM read_text('{folder}/secret.txt')",
        "FROM glob('{folder}/*')",
        "COPY (FROM latest) TO '{folder}/out.csv'",
        "WITH x AS (COPY (SELECT 1) TO '{folder}/out.csv') SELECT 1",
        "ATTACH '{folder}/out.db'; SELECT 1",
        "SET enable_external_access = true; FROM read_text('{folder}/secret.txt')",
        "FROM read_csv('http://127.0.0.1:{port}/x.csv')",
        "INSTALL httpfs FROM 'http://127.0.0.1:{port}'; SELECT 1",
    ],
)
def test_a_query_on_the_page_reaches_no_file_and_no_network(reference, tmp_path, text):
    (tmp_path / "secret.txt").write_text("secret")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with pytest.raises(UsageError) as refusal:
            run_sandboxed(reference, text.format(folder=tmp_path, port=listener.getsockname()[1]))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert "crashed" not in str(refusal.value)
    assert [path.name for path in tmp_path.iterdir()] == ["secret.txt"]


def test_a_query_on_the_page_ends_at_its_limits(reference):
    answer = run_sandboxed(reference, "FROM samples")
    assert (len(answer.table), answer.truncated) == (10_000, True)
    with pytest.raises(UsageError, match="stopped after"):
        run_sandboxed(
            reference, "SELECT sum(hash(range)) FROM range(100000000000000)", dataclasses.replace(LIMITS, seconds=2)
        )
    with pytest.raises(UsageError, match="memory"):
        run_sandboxed(
            reference, "SELECT len(list(range)) FROM range(2000000000)", dataclasses.replace(LIMITS, seconds=120)
        )


def test_a_process_that_was_started_ahead_answers_once_and_ends_with_its_server(reference):
    start_spare()
    assert run_sandboxed(reference, "CREATE TABLE mine AS SELECT 7 AS n; FROM mine").table.to_pylist() == [{"n": 7}]
    with pytest.raises(UsageError, match="mine does not exist"):
        run_sandboxed(reference, "FROM mine")
    # The spare holds the server's stderr, so this returns only when it too has ended.
    server = "import os; from trtscope_dashboard.sql.sandbox import start_spare; start_spare(); os._exit(0)"
    assert subprocess.run([sys.executable, "-c", server], capture_output=True, timeout=120).stderr == b""
