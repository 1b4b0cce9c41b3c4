import csv
import io
import json
import subprocess

import duckdb
import pytest

from tests.cli import collect, command, dashboard
from tests.importers.logs import log
from tests.in_process import answer, sql
from tests.rows import make_row, nightly
from trtscope_results.store.store import open_store

NASTY = "=cmd|'[red]x[/red] <img src=x>\x1b[2J"


def test_every_command_reads_a_disk_or_s3(store_location, monkeypatch):
    monkeypatch.setenv("TRTSCOPE_RESULTS", store_location)
    old, new = nightly([1] * 8, ago=4, tags={"commit": "a"}), nightly([1.2] * 4, tags={"commit": "b"})
    open_store().append(old + new)
    assert [(each["code"], each["ids"]) for each in answer("report")["findings"]] == [("io-precision", [new[-1].id])]
    assert answer("choose", "resnet50", "--p99-ms", 2)["choices"][0]["best"]["id"] == new[-1].id
    (case,) = answer("compare", old[0].run_id[:10], "tag.commit=b", "--fail-if-slower", 10, code=1)["cases"]
    assert (case["verdict"], case["layers"][0]["name"]) == ("slower", "conv1")
    checked = answer("check", code=1)
    assert [(each["model"], each["device"]) for each in checked["regressions"]] == [("resnet50", "Test GPU")]
    assert checked["broken"] == checked["stale"] == []
    assert answer("check", "--where", "tag.commit=a", code=1) == checked
    assert json.loads(dashboard("sql", "SELECT count(*) AS n FROM measurements", "--format", "json").stdout) == [
        {"n": 12}
    ]


def test_users_text_cannot_drive_a_terminal_or_a_spreadsheet():
    open_store().append(
        nightly([1] * 8, ago=4, model=NASTY, track="a") + nightly([2] * 4, model=NASTY, track="a", tags={"k": "v"})
    )
    for arguments in (
        ["report"],
        ["check"],
        ["choose", NASTY, "--p99-ms", 9],
        ["compare", "track=a", "tag.k=v"],
        ["sql", "FROM latest"],
    ):
        done = dashboard(*arguments, code=None)
        assert "\x1b" not in done.stdout + done.stderr
    assert "[red]x[/red]" in dashboard("check", code=1).stdout
    (line,) = csv.DictReader(io.StringIO(dashboard("sql", "SELECT model FROM latest", "--format", "csv").stdout))
    assert not line["model"].startswith("=")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["choose", "resnet5", "--p99-ms", 1], "model=resnet50"),
        (["compare", "devise=x", "track=main"], "Did you mean device"),
        (["compare", "track=main", "track=main"], "A and B select the same 1 row"),
        (["compare", "a", "b", "--fail-if-slower", "nan"], "from 0 up"),
        (["check", "--metric", "latency"], "Did you mean"),
        (["check", "--results", "no/such/store"], "no results"),
        (["report", "--html", "/dev/null/report.html"], "Cannot write"),
        (["sql", "FROM measurement"], "The views are"),
    ],
)
def test_bad_usage_is_exit_2(arguments, message):
    open_store().append([make_row()])
    assert message in dashboard(*arguments, code=2).stderr


def test_a_damaged_file_is_named_and_the_rest_is_read(tmp_path):
    open_store(tmp_path).append([make_row()])
    (tmp_path / "cut.parquet").write_bytes(b"PAR1")
    assert "cut.parquet" in dashboard("report", "--results", tmp_path).stderr
    with duckdb.connect() as plain:
        plain.execute(dashboard("sql", "--print-views", "--results", tmp_path).stdout)
        assert plain.sql("SELECT model FROM latest").fetchall() == [("resnet50",)]


def test_a_line_of_csv_can_be_piped_into_another_command():
    row = make_row(error="one\rtwo")
    open_store().append([row])
    query = command("dashboard", "sql", "SELECT error, id FROM latest", "--format", "csv")
    assert subprocess.run(query, capture_output=True).stdout == f'error,id\n"one\rtwo",{row.id}\n'.encode()
    assert open_store().find_row(f"{row.id}\r") == row


def test_a_whole_log_replaces_its_own_beginning(tmp_path):
    lines = log().splitlines(keepends=True)
    lines[12:] = [line.replace(":00]", ":03]") for line in lines[12:]]  # It was timed for three seconds.
    for count in (3, 9, 11, len(lines)):
        (tmp_path / "run.log").write_text("".join(lines[:count]))
        collect("import", tmp_path / "run.log")
        assert bool(answer("report")["not_timed"]) == (count < len(lines))
    assert len(open_store().rows()) > 2 and sql("SELECT status FROM latest") == [{"status": "ok"}]


def test_an_import_says_what_it_cannot_tell_apart(tmp_path):
    def imported(text, code=0):
        (tmp_path / "run.log").write_text(text)
        return collect("import", tmp_path / "run.log", code=code).stderr

    assert "first time stamp" in imported(log().partition("\n")[0] + "\n", code=1)
    imported(log(1, flags="--onnx=big/net.onnx"))
    assert "both named net" in imported(log(2, flags="--onnx=small/net.onnx"))
