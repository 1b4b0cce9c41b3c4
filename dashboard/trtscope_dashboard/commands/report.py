"""`trt-dashboard report`."""

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trtscope_dashboard.commands.options import Example, Json, Results, Where, chosen_store, reading
from trtscope_dashboard.terminal import tell
from trtscope_results.errors import UsageError

if TYPE_CHECKING:
    from trtscope_results.findings.finding import Finding


def report(
    as_json: Json = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write one self-contained page, with charts, to send on.")
    ] = None,
    where: Where = None,
    results: Results = None,
    example: Example = False,
) -> None:
    """Explain the newest measurements: what is wrong or surprising, why, and what to try next.

    \b
    Examples:
      trt-dashboard report
      trt-dashboard report --where model=resnet50 --html resnet50.html
    """
    from trtscope_dashboard.commands import output
    from trtscope_dashboard.queries import answers
    from trtscope_results.findings.terminal import print_findings
    from trtscope_results.text.labels import case_label
    from trtscope_results.text.terminal import print_wrapped

    with reading(chosen_store(results, example)) as reader:
        filters = answers.where(reader, where)
        rows, standings = reader.latest_rows(filters), reader.standings(filters)
        findings = answers.findings(reader, filters)
        if html is not None:
            from trtscope_dashboard.html_report import html_report

            _write(html, html_report(reader, filters, findings))
    untimed = [row for row in rows if not row.is_timed]
    if as_json:
        not_timed = [output.identity(row, "error") | {"outdated": standings.of(row).mark} for row in untimed]
        output.print_json({"findings": findings, "not_timed": not_timed})
    elif html is None:
        console = output.console()
        if findings:
            print_wrapped(console, _counts(findings), style="bold")
            console.print()
        print_findings(findings, console)
        causes: dict[str | None, list[str]] = {}
        for row in sorted(untimed, key=lambda row: bool(standings.of(row).mark)):
            causes.setdefault(row.error, []).append(
                case_label(row, *filter(None, (row.status, standings.of(row).mark)))
            )
        for cause, cases in causes.items():
            console.print()
            more = f", and {len(cases) - 1:,} more" if len(cases) > 1 else ""
            print_wrapped(console, f"Not timed: {cases[0]}{more}", style="bold")
            print_wrapped(console, cause or "No cause was recorded.", indent=2)


def _counts(findings: "Sequence[Finding]") -> str:
    from trtscope_results.text.figures import counted

    counts = Counter(finding.severity for finding in findings)
    listed = ", ".join(counted(count, severity) for severity, count in counts.items())
    return f"{listed}. For the setting to ship, run `trt-dashboard choose MODEL`."


def _write(file: Path, page: str) -> None:
    try:
        if file.exists() and not file.is_file():  # A pipe or a device, such as /dev/stdout.
            file.write_text(page, encoding="utf-8")
        else:
            _replace(file.resolve(), page)
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror}. Free some space, or choose another file.") from error
    tell(f"Wrote {file}")


def _replace(file: Path, page: str) -> None:
    """Keep the old report, and its permissions, until the new one is whole."""
    from trtscope_results.store.disks import temporary_name

    new = file.with_name(temporary_name())
    try:
        with new.open("x", encoding="utf-8") as output:
            if file.exists():
                shutil.copymode(file, new)
            output.write(page)
        new.replace(file)
    finally:
        new.unlink(missing_ok=True)
