"""The docs name every command, flag, column and finding, and what they show is true."""

import itertools
import re

import pytest
import typer.main

from tests import column_docs
from tests.cli import EXAMPLE, ROOT, dashboard
from trtscope_collector import cli as collector_cli
from trtscope_collector.optimize.known import Known
from trtscope_collector.optimize.space import Candidate, Space, Variant
from trtscope_collector.optimize.summary import answer_parts, other_precisions, summary_text, title
from trtscope_collector.suite.load import load_cases
from trtscope_dashboard import cli as dashboard_cli
from trtscope_dashboard.queries.reader import Reader
from trtscope_dashboard.sql import database
from trtscope_results.comparable.latest import latest
from trtscope_results.findings.finding import TITLES
from trtscope_results.findings.ranking import explain
from trtscope_results.standing.rules import Standings
from trtscope_results.store.store import open_store

PAGES = {path.name: path.read_text() for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
PROGRAMS = {
    "trt-collect": typer.main.get_command(collector_cli.app),
    "trt-dashboard": typer.main.get_command(dashboard_cli.app),
}
COMMANDS = {
    f"{program} {name}": command for program, root in PROGRAMS.items() for name, command in root.commands.items()
}


def flags(command):
    return {flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")}


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_its_docs_and_an_example(name):
    documented = set(re.findall(r"--[\w-]+", PAGES["commands.md"] + PAGES["tensorrt.md"]))
    assert f"`{name}" in PAGES["commands.md"] and flags(COMMANDS[name]) <= documented
    assert f"  {name}" in COMMANDS[name].help


def test_every_command_line_in_the_docs_has_real_flags():
    lines = [
        found for text in PAGES.values() for found in re.findall(r"(trt-\w+)(?: --example)? (\w+)([^`|\n]*)", text)
    ]
    assert len(lines) > 30
    for program, name, rest in lines:
        assert set(re.findall(r"--[\w-]+", rest)) <= flags(COMMANDS[f"{program} {name}"]), (program, name, rest)


def test_every_column_and_finding_is_documented():
    assert PAGES["columns.md"] == column_docs.page(), "Run python -m tests.column_docs"
    assert [code for code in TITLES if f"| `{code}` |" not in PAGES["findings.md"]] == []


def test_the_answers_in_the_docs_are_the_reports_own():
    report = " ".join(dashboard("--example", "report").stdout.split())
    findings = re.split(r"(?=(?:Problem|Warning|Note): )", report)
    for shown in blocks("findings.md", "text"):
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
        assert any(re.match(pattern, finding) for finding in findings), shown


def test_the_readmes_answer_is_what_optimize_says_of_its_rows():
    rows = open_store(EXAMPLE).rows_where("model", "resnet-50")
    (run_id,) = {row.run_id for row in rows if row.soak_s and row.host == "h100"}
    rows = [row for row in rows if row.run_id == run_id]
    engines = [row for row in rows if not row.is_baseline]
    candidates = {row.id: Candidate(Variant(row.precision, row.io_precision), row.batch_size) for row in engines}
    space = Space(("fp32", "fp16", "int8", "fp8"), ("bf16",), p99_ms=3, gather=True)
    known = Known(space, latest(rows), candidates, Standings.among(rows))
    said = summary_text(title("resnet-50", known), [*answer_parts(known), *other_precisions(known, {})])
    (shown,) = blocks("README.md", "text")
    assert shown.partition("Wrote ")[0] == said


def test_the_cookbook_and_the_suite_work(tmp_path):
    reader = Reader(open_store(EXAMPLE))
    connection = reader.with_snapshot("", lambda snapshot: database.connect(snapshot, {}))
    for query in blocks("sql.md", "sql"):
        assert any(value is not None for row in connection.sql(query).fetchall() for value in row), query
    (tmp_path / "nightly.toml").write_text(*blocks("commands.md", "toml"))
    assert len(load_cases([str(tmp_path / "nightly.toml")], {})) == 16


def anchors(path):
    """The page's headings, as GitHub spells them in a link."""
    prose = re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in re.findall(r"(?m)^#+ (.+)", prose)}


def leads_somewhere(folder, link):
    file, _, anchor = link.partition("#")
    return (folder / file).exists() and (not anchor or anchor in anchors(folder / file))


def test_links_lead_to_a_page_and_a_heading():
    broken = []
    for name, text in PAGES.items():
        folder = ROOT if name == "README.md" else ROOT / "docs"
        for link in re.findall(r"\]\((?!https://)([^)]+)\)", text):
            if not leads_somewhere(folder, name + link if link.startswith("#") else link):
                broken.append((name, link))
    assert broken == []


def test_the_pages_that_the_source_names_exist():
    files = [
        path for package in ("collector", "dashboard", "results", "trtscope") for path in (ROOT / package).rglob("*.py")
    ]
    links = {link for path in files for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", path.read_text())}
    assert links and [link for link in links if not leads_somewhere(ROOT, link)] == []


def test_nothing_is_installed_by_our_bare_name():
    """We are on no registry, so that name could fetch a stranger's package."""
    assert [name for name, text in PAGES.items() if re.search(r"install '?trtscope(\[\S+\])?(?! @)['\n`]", text)] == []


def test_the_reference_results_are_small_and_neutral():
    store = open_store(EXAMPLE)
    rows = store.rows()
    assert sum(file.size_bytes for file in store.files()) < 1.5e6 and explain(rows)
    assert {row.gpu_uuid for row in rows} == {None} and not any(" /" in row.command for row in rows)


def test_the_reference_grid_has_no_holes():
    rows = [row for row in open_store(EXAMPLE).rows() if row.is_timed and row.eval_file and not row.shape_profile]
    timed = {(row.host, row.model, row.precision, row.batch_size, row.phase) for row in rows if not row.is_baseline}
    precisions, batches = ("fp32", "fp16", "bf16", "int8", "fp8"), (1, 2, 4, 8, 16, 32)
    grid = itertools.product(("h100", "h200"), ("resnet-50", "all-MiniLM-L6-v2"), precisions, batches, ("cold", "warm"))
    assert set(grid) - timed == set()
