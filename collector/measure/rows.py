"""A case's outcome as rows of the store: one for each phase, or one that says why there are none."""

import socket
import uuid
from datetime import datetime, timezone
from pathlib import Path

import msgspec
from msgspec.structs import asdict

from collector import __version__
from collector.backends.layers import summarize_layers
from collector.errors import UnsupportedError
from collector.measure.gpu_state import summarize
from collector.measure.outcome import Outcome
from collector.measure.output_check import worst_check
from collector.measure.timing_columns import Columns, distribution, start_columns, warm_columns
from collector.models.tensors import FLOAT_TYPES
from collector.shape_text import format_shapes
from collector.store.schema import IoTensor, Row
from collector.suite import case_command


def new_id() -> str:
    return uuid.uuid4().hex[:20]


def outcome_rows(outcome: Outcome, run_id: str) -> list[Row]:
    shared = {
        "case_id": new_id(),
        "run_id": run_id,
        "measured_at": datetime.now(timezone.utc),
        **_case_columns(outcome),
        **_machine_columns(outcome),
        **_engine_columns(outcome),
    }
    if outcome.failure is not None:
        status = "unsupported" if isinstance(outcome.failure, UnsupportedError) else "failed"
        phases: list[Columns] = [{"phase": "warm", "status": status, "error": str(outcome.failure)}]
    else:
        shared |= _result_columns(outcome)
        phases = _phase_columns(outcome, shared.pop("power_w"))
    return [Row(id=new_id(), **(shared | phase)) for phase in phases]


def _phase_columns(outcome: Outcome, power_w: float | None) -> list[Columns]:
    plan, shares = outcome.plan, outcome.shares
    on_gpu = plan.platform.backend != "cpu"
    plain = {"cuda_graph_used": False} if on_gpu else {}
    note = next((share.graph_note for share in shares if share.graph_note), None)
    timed = {"cuda_graph_used": all(share.graph_used for share in shares), "cuda_graph_note": note} if on_gpu else {}
    batch_size = (plan.binding and plan.binding.batch_size) or 1

    phases = [{"phase": "cold", **plain, **start_columns([share.start for share in shares])}]
    if outcome.after_build is not None:
        phases.append({"phase": "after_build", **plain, **start_columns([outcome.after_build])})
    layers = shares[0].layers or None
    phases.append({"phase": "warm", **timed, **warm_columns(shares, batch_size, power_w), "layers": layers})
    if shares[0].idle:
        idle = distribution([share.idle for share in shares])
        phases.append({"phase": "idle", **timed, **idle, "idle_gap_s": plan.case.idle_gap_s})
    return phases


def _case_columns(outcome: Outcome) -> Columns:
    plan, case, binding = outcome.plan, outcome.plan.case, outcome.plan.binding
    on_gpu, built = plan.platform.backend != "cpu", not case.is_saved_engine
    profile = case.profile and " ".join(
        f"{end}={format_shapes(shapes)}" for end, shapes in asdict(case.profile).items()
    )
    return {
        "host": case.host_name or socket.gethostname(),
        "track": case.track,
        "tags": case.tags,
        "model": case.name,
        "model_path": case.model,
        "model_hash": plan.subject.model.hash if plan.subject else None,
        "batch_size": binding.batch_size if binding else case.batch,
        "input_shapes": format_shapes(binding.shapes) if binding else None,
        "item_shapes": format_shapes(binding.item_shapes) if binding else None,
        "rebatched": binding.rebatched if binding else None,
        "precision": plan.precision,
        "io_precision": None if plan.is_as_given else case.io_precision,
        "cuda_graph": case.cuda_graph if on_gpu else None,
        "tf32": case.tf32 if on_gpu and built else None,
        "keep_fp32": ",".join(case.keep_fp32) or None,
        "shape_profile": profile,
        "workspace_mib": case.workspace_mib,
        "optimization_level": case.optimization_level,
        "plugins": ",".join(Path(plugin).name for plugin in case.plugins) or None,
        "runtime_cache": case.runtime_cache or None,
        "inputs_file": Path(case.inputs).name if case.inputs else None,
        "copies": True,
        "streams": 1,
        "collector_version": __version__,
        "command": case_command(case),
    }


def _machine_columns(outcome: Outcome) -> Columns:
    platform, gpu = outcome.plan.platform, outcome.gpu
    return {
        **(asdict(gpu) if gpu else {}),
        "device": (gpu and gpu.device) or platform.device,
        "backend": platform.backend,
        "backend_version": platform.version,
        "gpu_index": outcome.plan.case.gpu if platform.gpu_uuid else None,
        "gpu_uuid": platform.gpu_uuid,
        "compute_capability": platform.compute_capability,
        "cuda_version": platform.cuda_version,
    }


def _engine_columns(outcome: Outcome) -> Columns:
    columns: Columns = {}
    if outcome.prepared and (converted := outcome.prepared.converted):
        named = ("precision_method", "unquantized_precision", "calibration", "timing_only")
        columns |= {column: getattr(converted, column) for column in named}
    elif outcome.plan.case.is_saved_engine:
        columns["precision_method"] = "as_given"
    if engine := outcome.engine:
        columns |= {
            "engine_hash": engine.hash,
            "engine_bytes": engine.size_bytes,
            "engine_cached": engine.cached,
            "build_s": engine.build_s,
            "timing_cache": engine.timing_cache,
        }
    return columns


def _result_columns(outcome: Outcome) -> Columns:
    first = outcome.shares[0]
    check = worst_check([share.check for share in outcome.shares])
    if outcome.reference and outcome.reference.note and check.output_check == "unchecked":
        check = msgspec.structs.replace(check, output_note=outcome.reference.note)
    verdict, tensors = asdict(check), first.footprint.io_tensors
    failure = verdict.pop("failure")
    return {
        "status": "invalid" if failure else "ok",
        "error": failure,
        **verdict,
        **asdict(first.footprint),
        **asdict(summarize_layers(first.layers)),
        **asdict(summarize(outcome.gpu_samples)),
        "latency_method": "wall",
        "wait_method": "call" if outcome.plan.platform.backend == "cpu" else "spin",
        "io_precision_used": _io_precision(tensors),
        "input_bytes": sum(tensor.size_bytes or 0 for tensor in tensors if tensor.direction == "input"),
        "output_bytes": sum(tensor.size_bytes or 0 for tensor in tensors if tensor.direction == "output"),
    }


def _io_precision(tensors: list[IoTensor]) -> str | None:
    types = {tensor.dtype for tensor in tensors if tensor.dtype in FLOAT_TYPES}
    return "mixed" if len(types) > 1 else next(iter(types), None)
