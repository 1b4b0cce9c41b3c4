"""`wrong-output` and `unrepeatable-output`: what a failed output check means."""

import math

from trtscope_results.capabilities import allowed_spread
from trtscope_results.comparable.alike import LOAD_COLUMNS, PHASE_COLUMNS, PRECISION_COLUMNS, Peers, without
from trtscope_results.comparable.latest import recency
from trtscope_results.findings.finding import Diagnosis, Observation
from trtscope_results.phases import WARM
from trtscope_results.standing.wording import Standing
from trtscope_results.store.schema import Row
from trtscope_results.store.series import series_id
from trtscope_results.supported_gpus import unlisted_gpu
from trtscope_results.text.commands import command_with, tune_command
from trtscope_results.text.figures import counted, near_one
from trtscope_results.text.labels import in_order, precision_name
from trtscope_results.text.quality import TOO_FEW_ITEMS, has_too_few_items, loss_words, own_loss_limit

_UNREPEATABLE = Diagnosis(
    severity="problem",
    next_step="Do not deploy this engine: a test of one execution can pass it. If the model has no random operator, "
    "try another precision, batch size or TensorRT version, and report it to NVIDIA with this command.",
)
_KERNELS_OVERLAP = Diagnosis(
    severity="problem",
    cause="Its kernels overlap wrongly: with blocking launches, one kernel at a time, the executions agree.",
    next_step="Do not deploy this engine: a test of one execution can pass it. The fault is the runtime's, so try "
    "another precision, batch size or TensorRT version, and report it to NVIDIA with this command.",
)
_NOT_FROM_OVERLAP = Diagnosis(
    severity="problem",
    cause="Overlap between kernels does not explain it: the executions disagree with blocking launches too.",
    next_step=_UNREPEATABLE.next_step,
)
_OVERLAP = Diagnosis(
    severity="problem",
    next_step="Do not run this engine on several streams at once. Try another batch size, precision or TensorRT "
    "version, and report it to NVIDIA. One stream may have the same fault more rarely, so soak it first.",
)
_PASSES_IN_FP32 = "The lower precision: the same model passes in FP32."
_TUNE = "`tune` finds the nodes to blame, and writes a model that keeps them wider"
_USE_REAL_DATA = "Generated inputs can be far from what a model expects, so check on real data with --eval first. "


def unrepeatable_output(row: Row, peers: Peers) -> Observation | None:
    if row.output_repeatable is not False:
        return None
    executions = f"{row.output_executions} executions" if row.output_executions else "executions"
    amount = f" by up to {row.output_spread:.2g}" if row.output_spread else ""
    diagnosis = _UNREPEATABLE
    if row.blocking_spread is not None:
        diagnosis = _KERNELS_OVERLAP if row.blocking_spread <= allowed_spread(row.precision) else _NOT_FROM_OVERLAP
    return Observation(
        code="unrepeatable-output",
        diagnosis=diagnosis,
        row=row,
        claim=f"{executions} on one input disagreed{amount}.",
        summary=f"executions disagree{amount}",
        evidence=(_error_line(row), _note(row), _unlisted_line(row)),
        size=_finite(row.output_spread),
        flags={},
    )


def wrong_in_another_run(standing: Standing) -> Observation | None:
    """A row that passed, of an engine that another run has shown to be wrong: the warm one, or the load that failed."""
    row, wrong = standing.row, standing.by
    is_that_load = standing.code == "wrong_on_streams" and series_id(row) == series_id(wrong)
    if not ((WARM.has(row) or is_that_load) and row.status == "ok" and standing.is_wrong):
        return None
    code = "wrong-output" if standing.code == "wrong_on_data" else "unrepeatable-output"
    return Observation(
        code="wrong-on-streams" if is_that_load else code,
        diagnosis=Diagnosis(severity="problem", next_step=standing.next_step),
        row=row,
        others=(wrong,),
        claim=f"it passed its newest check, but is {standing.reason.rstrip('.')}.",
        summary=standing.mark or "",
        evidence=(_error_line(wrong), _unlisted_line(wrong) if wrong.output_repeatable is False else None),
        size=_finite(wrong.output_error),
        command=command_with(wrong, {}),
    )


def wrong_on_several_streams(row: Row, peers: Peers) -> Observation | None:
    """Told once for a setting. Where one request at a time fails too, the warm row tells it."""
    if row.status != "invalid":
        return None
    loads = in_order(peers.like(row, *without(LOAD_COLUMNS, "gather")), ["streams", "id"])
    warm = next(iter(WARM.rows(peers.like(row, *PHASE_COLUMNS, "streams"))), None)
    first = next((each for each in loads if each.status == "invalid" and each.search_step is None), None)
    if row is not first or (row.streams or 1) == 1 or (warm and warm.status == "invalid"):
        return None
    return Observation(
        code="wrong-on-streams",
        diagnosis=_OVERLAP,
        row=row,
        others=(warm,) if warm else (),
        claim=f"the outputs went wrong when requests overlapped. {row.output_executions or 0:,} were checked.",
        summary="wrong on several streams",
        evidence=(
            _error_line(row),
            f"Executions on one input disagreed by up to {row.output_spread:.2g}." if row.output_spread else None,
            f"On one stream, {warm.output_executions:,} passed." if warm and warm.output_executions else None,
            _unlisted_line(row),
        ),
        size=_finite(row.output_spread),
        flags={"--streams": "1", "--soak": "60"},
    )


def wrong_output(standing: Standing, peers: Peers) -> Observation | None:
    row, check = standing.row, standing.evidence
    if row.status != "invalid" and row.output_check != "fail":
        return None
    if row.output_repeatable is False and not row.output_nonfinite:
        return None  # `unrepeatable-output` tells it.
    baseline = peers.fp32_baseline(row) or _fp32_on_another_host(row, peers)
    diagnosis, flags, command = _diagnose(row, baseline, check, peers)
    if row.output_nonfinite:
        summary = f"{counted(row.output_nonfinite, 'output value')} NaN or infinite"
        claim = f"one execution left {summary}."
    elif row.output_error is not None:
        allowed = f", where {row.output_tolerance:.2g} is allowed" if row.output_tolerance is not None else ""
        summary = f"error {row.output_error:.2g}{allowed}"
        over = f" over {row.output_items:,} items" if (row.output_items or 0) > (row.batch_size or 1) else ""
        claim = f"the outputs differ from ONNX Runtime's by {row.output_error:.2g}{over}{allowed}."
    else:
        summary, claim = "failed the output check", "the outputs failed the check."
    return Observation(
        code="wrong-output",
        diagnosis=diagnosis,
        row=row,
        others=(baseline,) if baseline else (),
        claim=claim,
        summary=summary,
        evidence=(
            _note(row),
            _loss_line(row),
            _items_line(row),
            _other_check_line(row, check),
            _baseline_line(row, baseline),
        ),
        size=math.inf if row.output_nonfinite else _finite(row.output_error),
        flags=flags,
        command=command,
    )


def _fp32_on_another_host(row: Row, peers: Peers) -> Row | None:
    """Timings belong to a host, but outputs to the kind of device and the runtime."""
    alike = peers.like(row, *PRECISION_COLUMNS, "host", "driver_version")
    return max((peer for peer in alike if peer.precision == "fp32" != row.precision), key=recency, default=None)


def _diagnose(
    row: Row, baseline: Row | None, check: Row, peers: Peers
) -> tuple[Diagnosis, dict[str, str | None] | None, str | None]:
    """Explain wrong outputs, with the flags to change in the row's command or else the command that tunes it."""
    first = "" if any(each.inputs_file or each.eval_file for each in (row, check)) else _USE_REAL_DATA
    fp32, tune = row if row.precision == "fp32" else baseline, tune_command(row)

    def problem(next_step: str, cause: str | None = None) -> Diagnosis:
        return Diagnosis(severity="problem", cause=cause, next_step=next_step)

    if row.precision_method == "as_given" and (row.precision != "fp32" or row.reference_file):
        step = "This file came with its precision. Start from the FP32 original, and compare: "
        return problem(f"{first}{step}{_TUNE}."), None, None
    if fp32 and (fp32 is row or (fp32.output_check == "fail" and fp32.output_repeatable is not False)):
        step = "Rule out TF32, then try another TensorRT." if fp32.tf32 else "Try another batch size or TensorRT."
        flags: dict[str, str | None] = {"--precision": "fp32", "--tf32": "on,off"}
        return (
            problem(f"FP32 fails the check, so a lower precision is not to blame. {first}{step}"),
            flags if fp32.tf32 else None,
            None,
        )
    if row.timing_only:
        if not all(peer.timing_only for peer in peers.like(row, "calibration_file", "calibration_hash", "inputs_file")):
            step = (
                "The scales were calibrated on generated data. Go by this case's row that was calibrated on real data."
            )
            return problem(step), None, None
        also = ", and check on them with --eval," if first else ""
        step = f"The scales were calibrated on generated data. Calibrate on real inputs with --calibration{also}"
        return problem(f"{step} before you judge this precision. Then {_TUNE}."), None, tune
    if baseline and baseline.output_check != "pass":
        step = f"The FP32 row beside it did not pass either, so mend that first. If the error stays, {_TUNE}."
        return problem(first + step), None, tune
    if baseline is None:
        both: dict[str, str | None] = {"--precision": f"fp32,{row.precision}"}
        return (
            problem(f"{first}Measure FP32 beside it. If FP32 passes, the precision is the cause, and {_TUNE}."),
            both,
            tune,
        )
    if row.output_nonfinite and row.precision == "fp16":
        cause = f"{_PASSES_IN_FP32} FP16 holds no value past 65,504."
        return problem(f"{_TUNE}. Or try BF16, which has FP32's range.", cause), {"--precision": "bf16"}, tune
    return (
        problem(f"{first}{_TUNE}. Or raise --max-error, if your task can bear this error.", _PASSES_IN_FP32),
        None,
        tune,
    )


def _baseline_line(row: Row, baseline: Row | None) -> str | None:
    line = _error_line(baseline) if baseline else None
    return f"{line} That was on the host {baseline.host}." if line and baseline and baseline.host != row.host else line


def _other_check_line(row: Row, check: Row) -> str | None:
    data = check.eval_file or check.inputs_file
    if check.id == row.id or not data or check.output_error is None:
        return None
    verdict = "passed" if check.output_check == "pass" else "failed too"
    return f"On {data}, in the run {check.run_id[:8]}, it {verdict}, with an error of {check.output_error:.2g}."


def _unlisted_line(row: Row) -> str | None:
    return unlisted_gpu(row.backend, row.backend_version, row.compute_capability)


def _loss_line(row: Row) -> str | None:
    """The loss sets the default tolerance, so one error can pass in a batch size and fail in the next."""
    loss, limit = row.quality_loss_percent, own_loss_limit(row)
    if loss is None or loss <= limit or row.precision == "fp32":
        return None
    doubt = f" ({TOO_FEW_ITEMS})" if has_too_few_items(row, limit) else ""
    return f"It {loss_words(row)}, past --max-loss{doubt}. Within that, the default tolerance is doubled."


def _items_line(row: Row) -> str | None:
    if not row.eval_worst_items:
        return None
    cosine = "" if row.eval_cosine_min is None else f" The lowest cosine is {near_one(row.eval_cosine_min)}."
    return f"The worst items of {row.eval_file}, counted from 0: {row.eval_worst_items.replace(',', ', ')}.{cosine}"


def _error_line(row: Row) -> str | None:
    if row.output_error is None:
        return None
    if row.output_repeatable is False and row.output_error <= (row.output_tolerance or 0):
        return None  # The error missed a rare fault, and would read as a pass.
    allowed = f" ({row.output_tolerance:.2g} allowed)" if row.output_tolerance is not None else ""
    return f"Worst {precision_name(row.precision)} error against ONNX Runtime: {row.output_error:.2g}{allowed}."


def _note(row: Row) -> str | None:
    note = row.output_note or row.error
    return f"The check says: {note.rstrip('.')}." if note else None


def _finite(value: float | None) -> float:
    return 0.0 if value is None or math.isnan(value) else value
