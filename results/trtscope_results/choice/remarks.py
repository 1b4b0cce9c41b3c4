"""What an answer says of its setting, with or without a load: its gain, its accuracy and its doubts."""

from collections.abc import Sequence
from datetime import datetime, timezone

from trtscope_results.choice.choose import AGREEMENT, MEAN_COSINE, Choice
from trtscope_results.comparable.alike import Peers
from trtscope_results.standing.rules import OLD_AFTER
from trtscope_results.standing.wording import NOT_PROVEN
from trtscope_results.store.schema import Row
from trtscope_results.text.figures import counted, kept_wider, near_one
from trtscope_results.text.gains import gains
from trtscope_results.text.labels import phrase


def wrong_elsewhere_warning(row: Row, choice: Choice) -> str | None:
    """Warn of a sound row whose engine gave wrong outputs on more streams, or on another device."""
    if (wrong := choice.standings.wrong_elsewhere(row)) is None:
        return None
    how = f" on {wrong.streams} streams" if (wrong.streams or 1) > 1 else ""
    where = ", ".join(filter(None, (wrong.device, wrong.host, f"row {wrong.id}")))
    return f"This same engine has given wrong outputs{how} ({where}). Run a --soak before you deploy it."


def baselines_of(warm: Row, choice: Choice) -> list[Row]:
    """The timed rows that a setting's gain is over: its FP32 twin, then PyTorch's."""
    peers = Peers(choice.standings.current(choice.rows))
    found = (peers.fp32_baseline(warm), *peers.baselines.of(warm))
    return [row for row in found if row and row.latency_p50_ms and warm.latency_p50_ms]


def gain_line(warm: Row, choice: Choice) -> str | None:
    said = gains(warm, baselines_of(warm, choice))
    return said and f"For one request at this batch size, it is {said}."


def unproven(row: Row) -> str:
    return f" {NOT_PROVEN}." if row.checked_on == "generated" else ""


def provenance(row: Row) -> str:
    host = f" on {row.host}" if row.host else ""
    age = datetime.now(timezone.utc) - row.measured_at
    ago = f" ({age.days:,} days ago)" if age > OLD_AFTER else ""
    software = f"{phrase('backend', row.backend)} {row.backend_version}"
    return f"Measured{host} on {row.measured_at:%Y-%m-%d}{ago}, with {software}."


def accuracy_notes(best: Row, choice: Choice) -> list[str]:
    generated = "Its outputs were checked on generated inputs alone. Measure it with your data in --eval."
    return list(filter(None, (kept_wider(best), _evaluated(best, choice.rows), unproven(best) and generated)))


def _evaluated(best: Row, rows: Sequence[Row]) -> str | None:
    named = (
        (MEAN_COSINE.name, best.eval_cosine_mean),
        (AGREEMENT.name, best.eval_agreement),
        ("accuracy", best.eval_accuracy),
    )
    figures = ", ".join(f"{name} {near_one(value)}" for name, value in named if value is not None)
    if not figures:
        return None
    mixed = " Other settings were judged on other items." if len({row.eval_hash for row in rows} - {None}) > 1 else ""
    return f"Over the {counted(best.eval_items or 0, 'item')} of {best.eval_file}: {figures}.{mixed}"
