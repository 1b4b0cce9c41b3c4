"""`trt-dashboard report`."""

from pathlib import Path
from typing import Annotated

import typer

from dashboard.commands.options import Json, Results, Where, open_reader
from dashboard.errors import UsageError
from dashboard.terminal import tell


def report(
    as_json: Json = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write one self-contained page, with charts, to send on.")
    ] = None,
    where: Where = None,
    results: Results = None,
) -> None:
    """Explain the newest measurements: what is wrong or surprising, why, and what to try next.

    \b
    Examples:
      trt-dashboard report
      trt-dashboard report --where model=resnet50 --html resnet50.html
    """
    from collector.findings import explain, print_findings
    from collector.findings.terminal import print_wrapped
    from collector.findings.wording import case_label
    from dashboard.commands import output
    from dashboard.queries import EVERYTHING

    reader = open_reader(results)
    rows = reader.latest_rows(reader.select(where) if where else EVERYTHING)
    findings, untimed = explain(rows), [row for row in rows if row.status in ("failed", "unsupported")]
    if html is not None:
        from dashboard.html_report import html_report

        try:
            html.write_text(html_report(rows, findings), encoding="utf-8")
        except OSError as error:
            raise UsageError(f"Cannot write {html}: {error.strerror}. Choose another file.") from error
        tell(f"Wrote {html}")
    if as_json:
        output.print_json({"findings": findings, "not_timed": [output.identity(row, "error") for row in untimed]})
    elif html is None:
        console = output.console()
        print_findings(findings, console)
        causes: dict[str | None, list[str]] = {}
        for row in untimed:
            causes.setdefault(row.error, []).append(case_label(row, row.status))
        for cause, cases in causes.items():
            console.print()
            more = f", and {len(cases) - 1:,} more" if len(cases) > 1 else ""
            print_wrapped(console, f"Not timed: {cases[0]}{more}", style="bold")
            print_wrapped(console, cause or "No cause was recorded.", indent=2)
