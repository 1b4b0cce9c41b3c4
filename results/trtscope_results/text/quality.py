"""A row's quality, and its loss against FP32, in words."""

from trtscope_results.store.schema import DEFAULT_MAX_LOSS_PERCENT, Row

TOO_FEW_ITEMS = "too few items to tell"
_SAME_OUTPUTS = 1e-4  # An error that only FP32's own rounding stays under.


def own_loss_limit(row: Row) -> float:
    return DEFAULT_MAX_LOSS_PERCENT if row.max_loss_percent is None else row.max_loss_percent


def has_too_few_items(row: Row, limit_percent: float) -> bool:
    """Whether the loss's 95% interval reaches to both sides of the limit. One item gives no interval at all."""
    if row.output_error is not None and row.output_error < _SAME_OUTPUTS and row.precision == "fp32":
        return False  # It is the model that the loss is measured against.
    low, high = row.quality_loss_low_percent, row.quality_loss_high_percent
    if low is None or high is None:
        return row.quality_loss_percent is not None and row.eval_items == 1
    return low <= limit_percent < high


def score(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.4f}" if abs(value) < 10 else f"{value:,.2f}" if abs(value) < 1e6 else f"{value:.3g}"


def percent(value: float) -> str:
    """A loss, with its sign if it is a gain."""
    digits = 2 if abs(value) < 10 else 1 if abs(value) < 100 else 0
    return f"{round(value, digits) + 0.0:,.{digits}f}%" if abs(value) < 1e6 else f"{value:.1e}%"


def loss_words(row: Row) -> str:
    """For a row that has a loss."""
    return f"loses {percent(row.quality_loss_percent or 0)} of FP32's {row.quality_metric or 'quality'}"


def loss_interval(row: Row) -> str | None:
    low, high = row.quality_loss_low_percent, row.quality_loss_high_percent
    return None if low is None or high is None else f"{percent(low).removesuffix('%')} to {percent(high)}"


def loss_verdict(row: Row, limit_percent: float) -> str | None:
    """Say on which side of the limit the loss lies, and whether that is sure."""
    if row.quality_loss_percent is None:
        return None
    side = f"{'over' if row.quality_loss_percent > limit_percent else 'within'} {limit_percent:g}%"
    return f"{side}, but {TOO_FEW_ITEMS}" if has_too_few_items(row, limit_percent) else side


def changed_items(row: Row) -> list[str]:
    return (row.quality_changes or "").splitlines()
