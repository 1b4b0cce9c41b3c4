"""The notes that would settle an incident, and the command that writes each."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trtscope_dashboard.analysis.alerts.incidents import Incident
from trtscope_dashboard.analysis.alerts.judge import Rules
from trtscope_dashboard.analysis.alerts.kinds import Broken
from trtscope_dashboard.analysis.alerts.pods import NO_PODS, Pods
from trtscope_dashboard.analysis.alerts.skipped import SkippedIncident
from trtscope_dashboard.example import is_example
from trtscope_dashboard.queries.filters import FILTER_COLUMNS, Filters
from trtscope_results.comparable.alike import LOAD_COLUMNS, PHASE_COLUMNS, case_of, without
from trtscope_results.comparable.latest import is_incomplete
from trtscope_results.phases import WARM
from trtscope_results.settings.table import COLUMNS
from trtscope_results.store.notes import NoteKind
from trtscope_results.store.schema import SERIES_COLUMNS, Row
from trtscope_results.store.series import series_id
from trtscope_results.text.labels import in_order

_MOST_RUNS = 100  # Their ids must fit in a link.
_NAMING_COLUMNS = ("track", "host", "model", "precision", "batch_size")
_ACCEPTING = {
    **dict.fromkeys(("slower", "less accurate"), "Accept the new level"),
    **dict.fromkeys(("broken", "skipped"), "Accept as known"),
    "silent": "Accept the silence",
}


@dataclass(frozen=True)
class Remedy:
    kind: NoteKind
    about: str  # An id, or filters. A retraction may have several ids, between spaces.
    label: str


def remedies(incident: Incident) -> list[Remedy]:
    found = [Remedy("accept", incident.id, _ACCEPTING[incident.kind])]
    if isinstance(incident, SkippedIncident):
        return found + _retraction([each.name for each in incident.skipped if each.rows][:_MOST_RUNS])
    # Retracting settles an incident only while its first bad runs are also its last.
    runs = list(dict.fromkeys(alert.onset.run_id for alert in incident.alerts))
    is_new = all(alert.mark.through == alert.onset.measured_at for alert in incident.alerts) or not incident.confirmed
    is_evidence = any(isinstance(alert, Broken) and alert.is_from_a_longer_check for alert in incident.alerts)
    if incident.kind != "silent" and is_new and not is_evidence and len(runs) <= _MOST_RUNS:
        found += _retraction(runs)
    if not incident.slowdowns and (filters := _retiring(incident)):
        is_host = incident.host_silent_since and not incident.pods.ran(incident.rows[0])
        found.append(Remedy("retire", filters, "Retire the host" if is_host else "Retire the cases"))
    return found


def _retraction(runs: Sequence[str]) -> list[Remedy]:
    """One step for all of a night's runs."""
    label = f"Retract the run {runs[0][:8]}" if len(runs) == 1 else f"Retract the {len(runs)} runs"
    return [Remedy("retract", " ".join(runs), label)] if runs else []


def note_command(kind: NoteKind, about: str, rules: Rules, store: object) -> str:
    """Build a note's command, which works from any folder. It repeats any unusual rules that found the incident."""
    flags = {"--threshold": "threshold_percent", "--since": "since_days", "--forget": "forget_days"}
    unusual = [
        f" {flag} {getattr(rules, name):g}"
        for flag, name in flags.items()
        if kind == "accept" and getattr(rules, name) != getattr(Rules, name)
    ]
    results = "STORE" if is_example(store) else shlex.quote(str(store))  # The example takes no notes.
    arguments = shlex.join(about.split() if kind == "retract" else [about])
    why = "" if kind == "undo" else " --why TEXT"
    return f"trt-dashboard {kind} {arguments}{''.join(unusual)}{why} --results {results}"


def _retiring(incident: Incident) -> str | None:
    if incident.host_silent_since:
        return incident.rows[0].host and _text({"host": _values(incident.rows, "host")})
    # A case that broke with new calibration data is in two series, that of its last ok row and that of its newest.
    rows = [*incident.rows, *(alert.row for alert in incident.alerts if not is_incomplete(alert.row))]
    return filters_for(rows, incident.store_rows, incident.pods)


def filters_for(rows: Sequence[Row], among: Sequence[Row], pods: Pods = NO_PODS) -> str | None:
    """Filters that name a host or a model, and pick these rows' cases and no other. None if there are no such."""
    is_of_cases = bool(WARM.rows(rows))
    columns = _NAMING_COLUMNS if is_of_cases else (*_NAMING_COLUMNS, "phase", *LOAD_COLUMNS)
    wanted = {name: own for name in columns if len(own := _values(rows, name)) == 1 and None not in own}
    if any(map(pods.ran, rows)):  # Tomorrow's pod has another name.
        wanted.pop("host", None)
        wanted["model"] = _values(rows, "model")
    if not wanted.keys() & {"host", "model"}:
        return None
    key = case_of if is_of_cases else series_id
    its_own = {key(pods.merged(row)) for row in rows}
    picked = (row for row in among if all(getattr(row, name) in wanted[name] for name in wanted))
    others = [row for row in picked if not is_incomplete(row) and key(pods.merged(row)) not in its_own]
    # A case's other phases differ from its warm row in these, and are retired with it.
    for name in without(SERIES_COLUMNS, *((*PHASE_COLUMNS, "streams") if is_of_cases else ())):
        own = _values(rows, name)
        can_be_typed = name in FILTER_COLUMNS and (None not in own or name in COLUMNS)
        if can_be_typed and len(left := [row for row in others if getattr(row, name) in own]) < len(others):
            wanted[name], others = own, left
    return None if others else _text(wanted)


def _values(rows: Sequence[Row], column: str) -> list[object]:
    return list(dict.fromkeys(getattr(row, column) for row in in_order(rows, [column])))


def _text(wanted: Mapping[str, Sequence[object]]) -> str:
    return str(Filters(**wanted))
