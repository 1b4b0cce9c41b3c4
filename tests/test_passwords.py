"""A password in a URL reaches no store, command, comment or message."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import trtscope
from tests import cli
from tests.in_process import dashboard, sql
from tests.rows import days_ago, nightly
from trtscope_results.errors import StoreError, UsageError
from trtscope_results.passwords import without_passwords
from trtscope_results.settings.values import parse_tags
from trtscope_results.store.compaction import compact_store
from trtscope_results.store.store import open_store
from trtscope_results.store.tables import conform, to_table

SECRET = "hunter2"
CLEAN = "https://git.example.com/team/net.git"
URL = CLEAN.replace("//", f"//ci:{SECRET}@")

CLEANED = {
    URL: CLEAN,
    f"https://{SECRET}@host/a@v1": "https://host/a@v1",
    f"git+HTTPS://me@example.com:{SECRET}@host/a": "git+HTTPS://host/a",
    f"s3://KEY:7a/{SECRET}+@bucket/a": "s3://bucket/a",
    f"redis://:p@#{SECRET}@host:6379": "redis://host:6379",
    "ftp://me:1234@host": "ftp://host",
    f"https://host/a?ref=main&private_token={SECRET}&b=1": "https://host/a?ref=main&private_token=&b=1",
    f"--tag 'a={URL}' --tag b={URL}": f"--tag 'a={CLEAN}' --tag b={CLEAN}",
}
HARMLESS = ["ssh://git@host/a", "git@host:a/b", "https://host:8080/a@v1", "http://[::1]/a@b", "https://host?to=a@b"]


def store_as_an_earlier_release_did(rows, url):
    table = to_table(rows)
    for name, value in (("tags", [("repo", url)]), ("command", f"trt-collect run m.onnx --tag repo={url}")):
        column = pa.array([value] * len(rows), table[name].type)
        table = table.set_column(table.column_names.index(name), table.field(name), column)
    Path(open_store().root).mkdir(exist_ok=True)
    pq.write_table(table, Path(open_store().root, f"{rows[0].id}.parquet"))


def in_the_files():
    return str([pq.read_table(file.path).to_pylist() for file in open_store().files()])


def test_python_arrow_and_sql_take_out_the_same():
    expected = CLEANED | {text: text for text in HARMLESS}
    assert {text: without_passwords(text) for text in expected} == expected
    for number, text in enumerate(expected):
        store_as_an_earlier_release_did([days_ago(30 - number)], text)
    assert [row.tags["repo"] for row in sorted(open_store().rows(), key=lambda row: row.measured_at)] == [
        *expected.values()
    ]
    found = sql("SELECT tags['repo'] AS repo, command FROM measurements ORDER BY measured_at")
    assert [row["repo"] for row in found] == [*expected.values()] and SECRET not in str(found)


def test_a_slice_with_null_tags_keeps_its_other_tags():
    tags = pa.array([[("a", "1")], None, [("b", "2"), ("repo", URL)], []], pa.map_(pa.string(), pa.string()))
    cleaned = conform(pa.table({"tags": tags}).slice(1), ["tags"])
    assert cleaned["tags"].to_pylist() == [None, [("b", "2"), ("repo", CLEAN)], []]


def test_a_run_neither_prints_nor_stores_it():
    done = cli.collect("run", "builtin:tiny", "--backend", "cpu", "--quick", "--json", "--tag", f"repo={URL}")
    assert CLEAN in in_the_files() and SECRET not in in_the_files() + done.stdout + done.stderr
    assert parse_tags({"repo": URL}) == {"repo": CLEAN}
    with pytest.raises(UsageError, match=CLEAN):
        parse_tags(URL)


@pytest.mark.parametrize("count", [8, 120])  # The index reads small and large files in different ways.
def test_one_that_is_stored_already_is_never_shown_and_compaction_removes_it(count):
    store_as_an_earlier_release_did(nightly([1] * count, ago=4), URL.replace("net", "old"))
    store_as_an_earlier_release_did(nightly([1.3] * 4), URL)
    sides = f"tag.repo={URL.replace('net', 'old')}", f"tag.repo={URL}"
    for shown in (
        dashboard("check", "--markdown", code=1).output,
        dashboard("check", "--json", code=1).output,
        dashboard("compare", *sides, "--markdown", code=0).output,
        str(trtscope.open_results().sql("SELECT tags, command FROM latest").to_pylist()),
    ):
        assert "net.git" in shown.replace("\\", "") and SECRET not in shown
    compact_store(open_store())
    assert CLEAN in in_the_files() and SECRET not in in_the_files()


@pytest.mark.parametrize(
    "url", [f"s3://KEY:{SECRET}@b/p", f"s3://KEY:12/{SECRET}@b", f"s3://b?secret_key={SECRET}", URL]
)
def test_a_store_with_a_password_is_refused_unseen(url):
    with pytest.raises(StoreError, match="AWS_SECRET_ACCESS_KEY") as refusal:
        open_store(url)
    assert SECRET not in str(refusal.value)
