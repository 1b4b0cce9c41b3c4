"""From cases as they were asked for to cases as they will run. Bad usage is found here, before any measuring."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, get_args

import msgspec

from collector.backends.choice import CPU_ADVICE, choose_backend
from collector.backends.interface import Platform
from collector.cache import Cache
from collector.case import Backend, Case, Precision
from collector.errors import UnsupportedError, UsageError, UserError
from collector.measure.gpu_lock import gpu_lock
from collector.measure.process import Budget, Worker
from collector.measure.survey import Subject, find_platform, open_subject
from collector.models.data_file import data_shapes
from collector.models.inputs import check_data
from collector.models.shapes import Binding, bind_shapes
from collector.shape_text import format_shapes
from collector.suite.values import nearest

_SURVEY_LIMIT_S = 300.0  # A short --timeout is meant for cases, not for reading a model.
_LEAST_COMPUTE_CAPABILITY = {"bf16": 8.0, "fp8": 8.9}

Notify = Callable[[str], None]


class Plan(msgspec.Struct, frozen=True):
    """A case that can be tried, or else the reason why not."""

    case: Case
    platform: Platform
    subject: Subject | None = None
    binding: Binding | None = None
    failure: UserError | None = None

    @property
    def is_as_given(self) -> bool:
        """Whether the file decides the precision and the I/O types, and not the case."""
        return self.case.is_saved_engine or (self.subject is not None and self.subject.model.precision != "fp32")

    @property
    def precision(self) -> str:
        if self.is_as_given:
            return self.subject.model.precision if self.subject else "unknown"
        return self.case.precision


def hold_device(platform: Platform, notify: Notify) -> contextlib.AbstractContextManager[object]:
    return gpu_lock(platform.gpu_uuid or "cpu", lambda: notify(f"Waiting for another collector on {platform.device}."))


class Planner:
    def __init__(self, cache: Cache, notify: Notify, needs_gpu: bool = True) -> None:
        self._cache, self._notify, self._needs_gpu = cache, notify, needs_gpu
        self._platforms: dict[tuple[Backend, int], Platform] = {}
        self._subjects: dict[object, Subject | UserError] = {}

    def plan(self, cases: Sequence[Case]) -> list[Plan]:
        """Cases that turn out to be the same work are planned once."""
        plans: dict[bytes, Plan] = {}
        for case in cases:
            plan = self._plan(case)
            bound = {"shapes": plan.binding.shapes, "batch": None} if plan.binding else {}
            plans.setdefault(msgspec.json.encode(_with(plan.case, **bound), order="sorted"), plan)
        planned = list(plans.values())
        # One model that does not fit its settings must not cost the others their measurements.
        misfits = {plan.case.model: plan.failure for plan in planned if isinstance(plan.failure, UsageError)}
        if misfits and misfits.keys() == {case.model for case in cases}:
            raise next(iter(misfits.values()))
        _check_kept_operators(planned)
        return planned

    def _plan(self, case: Case) -> Plan:
        subject, platform = self._subject(case), self._platform(case)
        if isinstance(subject, UserError):
            return Plan(_applicable(case, platform), platform, failure=subject)
        model = subject.model
        if not case.is_saved_engine and model.precision != "fp32":
            precision = model.precision if model.precision in get_args(Precision) else "fp32"
            case = _with(case, precision=precision, io_precision="fp32", calibration=None, keep_fp32=())
        case = _applicable(case, platform)
        try:
            binding = bind_shapes(model.inputs, case)
            check_data(model.inputs, binding, case.inputs)
            if case.calibration:
                data_shapes(model.inputs, case.calibration)
        except UsageError as error:
            return Plan(case, platform, subject, failure=UsageError(f"{case.model}: {error}"))
        except UserError as error:
            return Plan(case, platform, subject, failure=error)
        return Plan(case, platform, subject, binding, _impossible(case, platform, binding))

    def _platform(self, case: Case) -> Platform:
        place = (choose_backend(case.backend), case.gpu)
        if place not in self._platforms:
            with Worker(Budget(_SURVEY_LIMIT_S)) as worker:
                try:
                    self._platforms[place] = worker.call(find_platform, *place)
                except UserError as error:
                    raise UsageError(f"{error} `trt-collect doctor` says more.") from None
        platform = self._platforms[place]
        if platform.no_gpu and self._needs_gpu:
            raise UsageError(f"{platform.no_gpu} {CPU_ADVICE}")
        return platform

    def _subject(self, case: Case) -> Subject | UserError:
        key = (case.model, case.backend, case.gpu, case.plugins) if case.is_saved_engine else case.model
        if key not in self._subjects:
            self._subjects[key] = self._open(case)
        return self._subjects[key]

    def _open(self, case: Case) -> Subject | UserError:
        """A model is read while the platform is found. Only a saved engine needs the GPU for it."""
        held = hold_device(self._platform(case), self._notify) if case.is_saved_engine else contextlib.nullcontext()
        with held, Worker(Budget(max(case.timeout_s, _SURVEY_LIMIT_S))) as worker:
            worker.submit(open_subject, case, choose_backend(case.backend), self._cache)
            self._platform(case)
            try:
                subject = worker.result()
            except UserError as error:
                return error
        if not case.is_saved_engine and subject.model.precision != "fp32":
            self._notify(f"{case.model} is {subject.model.precision} already, so it is taken as it is.")
        return subject


def _applicable(case: Case, platform: Platform) -> Case:
    """The case without the settings that cannot affect it, which would otherwise split its history."""
    if platform.backend == "cpu":
        case = _with(case, workspace_mib=None, optimization_level=None, plugins=(), profile=None, gpu=0)
    return _with(
        case,
        runtime_cache=case.runtime_cache and platform.backend == "tensorrt-rtx",
        keep_fp32=() if case.precision == "fp32" else case.keep_fp32,
        calibration=case.calibration if case.precision in ("int8", "fp8") else None,
    )


def _check_kept_operators(plans: Sequence[Plan]) -> None:
    """A suite's default may suit only some of its models. A name that suits none is a slip."""
    keeping = [(plan.case.keep_fp32, plan.subject.model) for plan in plans if plan.case.keep_fp32 and plan.subject]
    operators = {operator.lower(): operator for _, model in keeping for operator in model.operators}
    for name in (name for names, _ in keeping for name in names if name.lower() not in operators):
        raise UsageError(
            f"--keep-fp32: No model has the operator {name!r}. {nearest(name, sorted(operators.values()))}"
        )


def _impossible(case: Case, platform: Platform, binding: Binding) -> UnsupportedError | None:
    if platform.backend == "cpu" and case.precision in ("bf16", "fp8"):
        return UnsupportedError(
            f"ONNX Runtime has no {case.precision} kernels for the CPU. Use fp32, fp16 or int8 there."
        )
    least = _LEAST_COMPUTE_CAPABILITY.get(case.precision)
    if least and platform.compute_capability and float(platform.compute_capability) < least:
        return UnsupportedError(
            f"{case.precision} needs compute capability {least}, and {platform.device} has"
            f" {platform.compute_capability}. Use fp16 or int8 there."
        )
    if case.is_saved_engine and binding.rebatched:
        return UnsupportedError(
            f"The engine has a fixed batch size, so it cannot take {format_shapes(binding.shapes)}."
            " Time its ONNX file instead."
        )
    return None


def _with(case: Case, **changes: Any) -> Case:
    return msgspec.structs.replace(case, **changes)
