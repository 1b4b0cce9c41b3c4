"""Turns cases into plans: opens each model, finds its platform, binds its shapes and validates the result."""

import contextlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

import msgspec
from msgspec.structs import replace

from trtscope_collector.backends.choice import CPU_ADVICE, choose_backend, installed_tensorrts
from trtscope_collector.backends.interface import Platform
from trtscope_collector.cache import Cache
from trtscope_collector.measure import validation
from trtscope_collector.measure.checks.rehearsal import rehearse_task
from trtscope_collector.measure.data_reader import DataReader
from trtscope_collector.measure.machine.gpu_lock import gpu_lock
from trtscope_collector.measure.validation import fitted_binding
from trtscope_collector.measure.workers.process import Budget, Worker
from trtscope_collector.measure.workers.survey import InspectedModel, find_platform, inspect_model
from trtscope_collector.models.data.data_file import data_hash
from trtscope_collector.models.data.eval_data import check_eval
from trtscope_collector.models.data.inputs import checked_count
from trtscope_collector.models.dimensions import own_dims
from trtscope_collector.models.model import Model
from trtscope_collector.models.on_gpu import tensors_on_gpu
from trtscope_collector.models.parameters import parameter_values
from trtscope_collector.models.shapes import Binding, gathering_profile
from trtscope_collector.stamps import stamps_of
from trtscope_results.capabilities import CPU, TENSORRT, Backend, Precision, capabilities
from trtscope_results.errors import UsageError, UserError
from trtscope_results.settings.case import Case, is_engine_file
from trtscope_results.settings.model_text import is_pytorch
from trtscope_results.settings.table import applicable

SURVEY_LIMIT_S = 300.0  # A short --timeout is meant for cases, not for reading a model.

Notify = Callable[[str], None]


class FileHashes(msgspec.Struct, frozen=True):
    """The hashes of the files that a case reads beside its model. The fields are columns of the store."""

    calibration_hash: str | None = None
    inputs_hash: str | None = None
    eval_hash: str | None = None
    reference_hash: str | None = None
    plugins_hash: str | None = None


class Plan(msgspec.Struct, frozen=True):
    """A case that is ready to run, or the reason why it cannot."""

    case: Case
    platform: Platform
    inspected: InspectedModel | None = None
    binding: Binding | None = None
    failure: UserError | None = None
    file_hashes: FileHashes = FileHashes()
    checked_items: int | None = None  # how many items its outputs are judged on
    sources: dict[str, int] = {}  # the stamps of every file that those hashes and the model's are of
    parameters: dict[str, tuple[int, ...]] = {}  # the values of the inputs that set a shape or choose a branch
    on_gpu: tuple[str, ...] = ()  # the tensors that a request does not copy

    @property
    def is_as_given(self) -> bool:
        """Whether the file decides the precision and the I/O types, and not the case."""
        return self.case.is_saved_engine or (self.inspected is not None and self.inspected.model.precision != "fp32")

    @property
    def precision(self) -> str:
        if self.is_as_given:
            return self.inspected.model.precision if self.inspected else "unknown"
        return self.case.precision


def hold_device(platform: Platform, notify: Notify) -> contextlib.AbstractContextManager[object]:
    if platform.no_gpu:
        return contextlib.nullcontext()
    return gpu_lock(
        platform.gpu_uuid or CPU.name, lambda: notify(f"Waiting for another collector on {platform.device}.")
    )


class Planner:
    def __init__(self, cache: Cache, notify: Notify, needs_gpu: bool = True, needs_backend: bool = True) -> None:
        """With `needs_backend` false, a graph can be planned for a TensorRT that is not installed."""
        self._cache, self._notify, self._needs_gpu, self._needs_backend = cache, notify, needs_gpu, needs_backend
        self._data = DataReader(cache, notify)
        self._rehearsed: set[object] = set()
        self._platforms: dict[tuple[Backend, int], Platform] = {}
        self._inspected: dict[object, InspectedModel | UserError] = {}

    def plan(self, cases: Sequence[Case], is_shard: bool = False) -> list[Plan]:
        """Plan and validate the cases, dropping any that turn out to repeat another's work.

        A shard skips the checks of node names and phases, which `Work.read` has made on the whole suite.
        """
        plans: dict[bytes, Plan] = {}
        for case in cases:
            plan = self._plan(case)
            bound = replace(plan.case, shapes=plan.binding.shapes, batch=None, dims={}) if plan.binding else plan.case
            bound = replace(bound, on_gpu=plan.on_gpu) if plan.binding else bound
            plans.setdefault(msgspec.json.encode(bound, order="sorted"), plan)
        planned = list(plans.values())
        opened = [(plan.case, plan.inspected.model) for plan in planned if plan.inspected]
        misfits = {plan.case.model: str(plan.failure) for plan in planned if isinstance(plan.failure, UsageError)}
        validation.check_cases(cases, opened, misfits, all_opened=len(opened) == len(planned), check_nodes=not is_shard)
        if not is_shard:
            validation.check_phases([plan.case for plan in planned if plan.failure is None], are_planned=True)
        return planned

    def as_failure(self, case: Case) -> Plan:
        """A plan for the row of a case that was refused: as it was asked for, with no shapes."""
        plan = self._plan(case)
        return Plan(replace(plan.case, dims=case.dims), plan.platform, plan.inspected)

    def _plan(self, case: Case) -> Plan:
        inspected, platform = self._inspect(case), self._platform(case)
        backend = capabilities(platform.backend)
        if validation.needs_weak_typing(case, platform):
            case = replace(case, weakly_typed=True)
        if isinstance(inspected, UserError):
            return Plan(applicable(case, backend), platform, failure=inspected)
        model = inspected.model
        as_given = not case.is_saved_engine and model.precision != "fp32"
        case = applicable(replace(case, dims=own_dims(model.inputs, case.dims)), backend, as_given)
        if as_given and model.precision in get_args(Precision):
            case = replace(case, precision=model.precision)
        sources = model.stamps | stamps_of(filter(None, (case.calibration, case.inputs, case.eval, *case.plugins)))
        try:
            on_gpu = tensors_on_gpu(model, case.on_gpu) if backend.on_gpu else ()
            case = self._data.read(case, model)
            binding = fitted_binding(model, case)
            parameters = parameter_values(model.inputs, binding, case.inputs)
            if case.gather and backend.tensorrt_engines and not (case.profile or case.is_saved_engine):
                case = replace(case, profile=gathering_profile(binding))
            validation.check_rates(case, binding)
            original = self._original(case, inspected, binding) if case.reference else None
            sources |= original.stamps if original else {}
            if case.eval:
                check_eval(model.inputs, binding, case.eval, case.inputs)
                self._rehearse(case, inspected, binding, self._cache.made_from(sources))
            hashes = _file_hashes(case, original)
        except UsageError as error:
            return Plan(case, platform, inspected, failure=UsageError(f"{case.model}: {error}"))
        except UserError as error:
            return Plan(case, platform, inspected, failure=error)
        failure, items = validation.unsupported(case, platform, binding), checked_count(model, case, binding)
        return Plan(case, platform, inspected, binding, failure, hashes, items, sources, parameters, on_gpu)

    def _original(self, case: Case, measured: InspectedModel, binding: Binding) -> Model:
        """Open and validate the `--reference` model."""
        assert case.reference is not None
        if is_engine_file(case.reference):
            raise UsageError(f"--reference: {case.reference} is an engine. Name the FP32 model's .onnx file.")
        original = self._inspect(replace(case, model=case.reference), announce=False)
        if isinstance(original, UserError):
            raise UsageError(f"--reference: {original}")
        validation.check_reference(case.reference, original.model, measured.model, binding)
        return original.model

    def _rehearse(self, case: Case, inspected: InspectedModel, binding: Binding, cache: Cache) -> None:
        """Check the task and labels once for each file. Only a run of the reference shows what the outputs are."""
        if (key := (case.model, case.reference, case.eval, case.task)) not in self._rehearsed:
            with Worker(Budget(max(case.timeout_s, SURVEY_LIMIT_S))) as worker:
                if note := worker.call(rehearse_task, case, inspected, binding, cache):
                    self._data.say_once(note)
            self._rehearsed.add(key)

    def _backend(self, case: Case) -> Backend:
        if self._needs_backend:
            return choose_backend(case.backend)
        return case.backend or (installed_tensorrts() or [TENSORRT.name])[0]

    def _platform(self, case: Case) -> Platform:
        place = (self._backend(case), case.gpu)
        if capabilities(place[0]).tensorrt_engines and place[0] not in installed_tensorrts():
            return Platform(backend=place[0], version="", no_gpu=f"{capabilities(place[0]).label} is not installed.")
        if place not in self._platforms:
            with Worker(Budget(SURVEY_LIMIT_S)) as worker:
                try:
                    self._platforms[place] = worker.call(find_platform, *place)
                except UserError as error:
                    raise UsageError(f"{error} `trt-collect doctor` says more.") from None
        platform = self._platforms[place]
        if platform.no_gpu and self._needs_gpu:
            raise UsageError(f"{platform.no_gpu} {CPU_ADVICE}")
        return platform

    def _inspect(self, case: Case, announce: bool = True) -> InspectedModel | UserError:
        key = (case.model, case.backend, case.gpu, case.plugins) if case.is_saved_engine else case.model
        if key not in self._inspected:
            found = self._inspected[key] = self._open(case)
            announce = announce and not case.is_saved_engine
            if announce and isinstance(found, InspectedModel) and found.model.precision != "fp32":
                self._notify(f"{case.model} is {found.model.precision} already, so it is taken as it is.")
        return self._inspected[key]

    def _open(self, case: Case) -> InspectedModel | UserError:
        """Inspect the model while another worker finds the platform. Only a saved engine needs the GPU's lock."""
        if is_pytorch(case.model):
            self._notify(f"Opening {case.model}. Its first export to ONNX can take a minute.")
        held = hold_device(self._platform(case), self._notify) if case.is_saved_engine else contextlib.nullcontext()
        with held, Worker(Budget(max(case.timeout_s, SURVEY_LIMIT_S))) as worker:
            worker.submit(inspect_model, case, self._backend(case), self._cache)
            self._platform(case)
            try:
                return worker.result()
            except UserError as error:
                return error


def _file_hashes(case: Case, original: Model | None) -> FileHashes:
    libraries = [file for file in case.plugins if Path(file).is_file()]
    return FileHashes(
        calibration_hash=case.calibration and data_hash(case.calibration),
        inputs_hash=case.inputs and data_hash(case.inputs),
        eval_hash=case.eval and data_hash(case.eval),
        reference_hash=original.hash if original else None,
        plugins_hash=data_hash(*libraries) if libraries else None,
    )
