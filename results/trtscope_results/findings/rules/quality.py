"""`loses-quality`: a setting whose outputs pass the check, and whose answers are worse than FP32's."""

from trtscope_results.findings.finding import Diagnosis, Observation
from trtscope_results.phases import WARM
from trtscope_results.standing.wording import Standing
from trtscope_results.text.commands import tune_command
from trtscope_results.text.figures import counted
from trtscope_results.text.quality import changed_items, has_too_few_items, loss_interval, loss_words, score

_CHANGES_SHOWN = 3
_MEND = "`tune` keeps the nodes to blame in a wider precision. Or raise --max-loss, if you can bear the loss."
_SURE = Diagnosis(severity="problem", next_step=_MEND)
_UNSURE = Diagnosis(
    title="It may lose quality, but there are too few items to tell",
    next_step=f"It is not recommended until more items in --eval clear it. {_MEND}",
)


def loses_quality(standing: Standing, limit_percent: float) -> Observation | None:
    row, check = standing.row, standing.by
    if standing.code != "loses_quality" or not WARM.has(row) or check.quality_loss_percent is None:
        return None
    lost = loss_words(check)
    items = f"Over {counted(check.eval_items or 0, 'item')} of {check.eval_file}"
    interval = f" The loss's 95% interval is {loss_interval(check)}." if loss_interval(check) else ""
    return Observation(
        code="loses-quality",
        diagnosis=_UNSURE if has_too_few_items(check, limit_percent) else _SURE,
        row=row,
        others=() if check.id == row.id else (check,),
        claim=f"it {lost}, where {limit_percent:g}% is allowed.",
        summary=lost,
        evidence=(
            f"{items}, it scores {score(check.quality)} and FP32 {score(check.reference_quality)}.{interval}",
            *changed_items(check)[:_CHANGES_SHOWN],
        ),
        size=check.quality_loss_percent,
        command=tune_command(check, limit_percent),
    )
