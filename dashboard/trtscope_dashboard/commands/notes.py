"""`trt-dashboard accept`, `retract`, `retire`, `undo` and `notes`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from trtscope_dashboard.commands.options import (
    Example,
    Forget,
    Json,
    Results,
    Since,
    Threshold,
    announce,
    chosen_store,
    existing_store,
)

if TYPE_CHECKING:
    from trtscope_dashboard.queries.noting import Draft
    from trtscope_dashboard.queries.reader import Reader

Why = Annotated[str, typer.Option(metavar="TEXT", show_default=False, help="The reason, for whoever reads it later.")]
Who = Annotated[str | None, typer.Option(metavar="NAME", show_default=False, help="By default your user name.")]


def accept(
    incident_id: Annotated[str, typer.Argument(metavar="INCIDENT_ID", help="As `check` gives it.")],
    why: Why,
    who: Who = None,
    threshold: Threshold = 5.0,
    since: Since = None,
    forget: Forget = None,
    as_json: Json = False,
    results: Results = None,
) -> None:
    """Take a slowdown as the new level, or a break or a silence as known. A further one alerts again.

    \b
    Example:
      trt-dashboard accept 3f2a91c0 --why "The model has two more layers."
    """
    from trtscope_dashboard.analysis.alerts.judge import Rules
    from trtscope_dashboard.queries.noting import draft_accept

    rules = Rules(Rules.metric, threshold, since, forget)
    _add(lambda reader: [draft_accept(reader, incident_id, rules)], why, who, as_json, results)


def retract(
    ids: Annotated[list[str], typer.Argument(metavar="RUN_OR_ROW_ID...", help="Its beginning will do.")],
    why: Why,
    who: Who = None,
    as_json: Json = False,
    results: Results = None,
) -> None:
    """Take bad runs or rows out of every verdict. They stay in the store.

    \b
    Example:
      trt-dashboard retract 9c41d2e7 --why "A training job shared the GPU."
    """
    from trtscope_dashboard.queries.noting import draft_retractions

    _add(lambda reader: draft_retractions(reader, ids), why, who, as_json, results)


def retire(
    filters: Annotated[
        list[str], typer.Argument(metavar="FILTERS", help="Such as host=NAME, model=NAME or track=NAME.")
    ],
    why: Why,
    who: Who = None,
    as_json: Json = False,
    results: Results = None,
) -> None:
    """Stop judging and recommending a host, a model or a track. A series returns if it reports again.

    \b
    Example:
      trt-dashboard retire host=gpu-3 --why "It went back to the vendor."
    """
    from trtscope_dashboard.queries.noting import draft_retire

    _add(lambda reader: [draft_retire(reader, " ".join(filters))], why, who, as_json, results)


def undo(
    note_id: Annotated[str, typer.Argument(metavar="NOTE_ID", help="As `notes` gives it.")],
    why: Why = "",
    who: Who = None,
    as_json: Json = False,
    results: Results = None,
) -> None:
    """Cancel a note, by adding another. Both stay in the store.

    \b
    Example:
      trt-dashboard undo 5b07c3a1d9e2
    """
    from trtscope_dashboard.queries.noting import draft_undo

    _add(lambda reader: [draft_undo(reader, note_id)], why, who, as_json, results)


def notes(as_json: Json = False, results: Results = None, example: Example = False) -> None:
    """List the notes, oldest first: who accepted, retracted, retired or undid what, when and why.

    \b
    Example:
      trt-dashboard notes --json
    """
    from trtscope_dashboard.commands import output
    from trtscope_results.text.terminal import print_wrapped

    found = _open(chosen_store(results, example)).notes
    if as_json:
        output.print_json([output.note_json(note, note.id in found.undone_by) for note in found.all])
        return
    console = output.console()
    for note in found.all:
        undone = " (undone)" if note.id in found.undone_by else ""
        print_wrapped(
            console, f"{note.id} {note.kind}{undone}, {note.made_at:%F %H:%M} UTC, by {note.who}", style="bold"
        )
        print_wrapped(console, note.subject, indent=2)
        if note.why:
            print_wrapped(console, note.why, lead="  Why", indent=7)
    if not found.all:
        print_wrapped(console, "No notes.")


def _open(results: str | None) -> "Reader":
    """Open the store, even if all its rows are retracted."""
    from trtscope_dashboard.queries.reader import Reader

    announce(reader := Reader(existing_store(results)))
    return reader


def _add(
    draft: "Callable[[Reader], list[Draft]]", why: str, who: str | None, as_json: bool, results: str | None
) -> None:
    from trtscope_dashboard.analysis.alerts.judge import Rules
    from trtscope_dashboard.analysis.alerts.remedies import note_command
    from trtscope_dashboard.commands import output
    from trtscope_dashboard.queries.noting import add_note
    from trtscope_results.text.terminal import print_command, print_wrapped

    reader = _open(results)
    added = [add_note(reader.store, each, why, who) for each in draft(reader)]
    if as_json:
        documents = [output.note_json(note, undone=False) for note in added]
        output.print_json(documents if documents[1:] else documents[0])
        return
    console = output.console()
    for note in added:
        done = {"accept": "Accepted", "retract": "Retracted", "retire": "Retired", "undo": "Undone"}[note.kind]
        print_wrapped(console, f"{done}: {note.subject}.")
        if note.kind != "undo":
            print_wrapped(console, "To cancel it:")
            print_command(console, note_command("undo", note.id, Rules(), reader.store), 2)
