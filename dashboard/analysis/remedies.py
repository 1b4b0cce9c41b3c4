"""The notes that would settle an incident, and the command that writes each."""

import shlex
from dataclasses import dataclass

from collector.comparable.alike import LOAD_COLUMNS
from collector.labels import differing
from collector.phases import WARM
from collector.store.notes import NoteKind
from dashboard.analysis.alerts import Rules
from dashboard.analysis.incidents import Incident

_MOST_RUNS = 3
_NAMING_COLUMNS = ("track", "host", "model", "precision", "batch_size")
_ACCEPTING = {"slower": "Accept the new level", "broken": "Accept as known", "silent": "Accept the silence"}


@dataclass(frozen=True)
class Remedy:
    kind: NoteKind
    about: str  # An id, or filters.
    label: str


def remedies(incident: Incident) -> list[Remedy]:
    found = [Remedy("accept", incident.id, _ACCEPTING[incident.kind])]
    # Retracting settles an incident only while its first bad runs are also its last.
    runs = {alert.onset.run_id: alert.onset for alert in incident.alerts}
    is_new = all(alert.mark.through == alert.onset.measured_at for alert in incident.alerts) or not incident.confirmed
    if incident.kind != "silent" and is_new and len(runs) <= _MOST_RUNS:
        found += [Remedy("retract", run, f"Retract the run {run[:8]}") for run in runs]
    if incident.kind != "slower" and (filters := _filters(incident)):
        found.append(Remedy("retire", filters, "Retire the host" if incident.host_silent_since else "Retire the cases"))
    return found


def note_command(kind: NoteKind, about: str, rules: Rules | None = None) -> str:
    """Without the store. It has the rules under which an incident was found, where they are not the usual ones."""
    flags = {"--threshold": "threshold_percent", "--since": "since_days", "--forget": "forget_days"}
    unusual = [
        f" {flag} {getattr(rules, name):g}"
        for flag, name in flags.items()
        if kind == "accept" and rules and getattr(rules, name) != getattr(Rules, name)
    ]
    return f"trt-dashboard {kind} {shlex.quote(about)}{''.join(unusual)} --why TEXT"


def _filters(incident: Incident) -> str | None:
    """What all its series have in common, if that names a host or a model."""
    rows = incident.rows
    columns: tuple[str, ...] = ("host",) if incident.host_silent_since else _NAMING_COLUMNS
    if not (incident.host_silent_since or WARM.rows(rows)):
        columns += ("phase", *LOAD_COLUMNS)
    shared = {name: getattr(rows[0], name) for name in columns if name not in differing(rows, columns)}
    shared = {name: value for name, value in shared.items() if value is not None}
    if not shared.keys() & {"host", "model"}:
        return None
    return " ".join(f"{name}={shlex.quote(str(value))}" for name, value in shared.items())
