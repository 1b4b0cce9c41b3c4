"""The store's one table. Each column is defined here once, with its meaning.

Unknown is NULL, never 0. Units are in the names. A column added later must be optional.
"""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

from trtscope_results.capabilities import BASELINES, capabilities
from trtscope_results.phases import Phase
from trtscope_results.settings.case import MAIN_TRACK
from trtscope_results.settings.table import COLUMNS

SCHEMA_VERSION = 3  # The format that this release writes. It reads every earlier one too.

LoadOutcome = Literal["steady", "overloaded", "generator_late"]

Status = Literal["ok", "invalid", "unsupported", "failed"]
TIMED = ("ok", "invalid")  # The statuses of rows that have timings.

DEFAULT_MAX_LOSS_PERCENT = 1.0  # MLPerf's bar is 99% of FP32's score.

# What `calibration` holds where it is no file's name.
NO_CALIBRATION_FILE = ("generated", "model")

Text = str | None
Count = int | None
Number = float | None
Flag = bool | None


def _is(description: str) -> msgspec.Meta:
    return msgspec.Meta(description=description)


class IoTensor(msgspec.Struct, frozen=True, kw_only=True):
    name: Annotated[str, _is("The tensor's name.")]
    direction: Annotated[str, _is("`input` or `output`.")]
    dtype: Annotated[Text, _is("The type that its buffer must have: `fp32`, `fp16`, `int64`, `uint8`...")] = None
    shape: Annotated[Text, _is("The shape that was bound, as `1x3x224x224`.")] = None
    size_bytes: Annotated[Count, _is("The size of its buffer.")] = None


class Layer(msgspec.Struct, frozen=True, kw_only=True):
    name: Annotated[str, _is("The layer's name in the engine.")]
    kind: Annotated[Text, _is("The layer's kind, in the backend's words.")] = None
    precision: Annotated[Text, _is("The type that it really computed in.")] = None
    reformat: Annotated[Flag, _is("Whether it only converts a type or a layout.")] = None
    time_ms: Annotated[Number, _is("Its time in a profiled run, which is slower than a timed one.")] = None
    tactic: Annotated[Text, _is("The kernel that was chosen for it.")] = None
    onnx_nodes: Annotated[list[str] | None, _is("The nodes of the user's own model that it computes.")] = None


class Node(msgspec.Struct, frozen=True, kw_only=True):
    name: Annotated[str, _is("The node's name in the user's model, or its first output's if it has none.")]
    operator: Annotated[Text, _is("Its ONNX operator.")] = None
    module: Annotated[Text, _is("The module that it was exported from, as `encoder/layer.0/attention`.")] = None
    flops: Annotated[Number, _is("The multiplications and additions of a convolution or a matrix product.")] = None


class SoakInterval(msgspec.Struct, frozen=True, kw_only=True):
    elapsed_s: Annotated[float, _is("When the interval ended, from the soak's start.")]
    served_per_s: Annotated[Number, _is("Items that were answered a second.")] = None
    latency_p50_ms: Annotated[Number, _is("The median latency.")] = None
    latency_p99_ms: Annotated[Number, _is("Its 99th percentile; NULL without enough timings.")] = None
    latency_max_ms: Annotated[Number, _is("The slowest request.")] = None
    output_spread: Annotated[Number, _is("How far the worst output was from the first, in relative error.")] = None
    sm_clock_mhz: Annotated[Number, _is("The median SM clock.")] = None
    temperature_c: Annotated[Number, _is("The highest GPU temperature.")] = None
    power_w: Annotated[Number, _is("The mean power.")] = None
    gpu_memory_bytes: Annotated[Count, _is("The fall in free GPU memory since before the engine was loaded.")] = None
    host_memory_bytes: Annotated[Count, _is("The resident memory of the process.")] = None


class Row(msgspec.Struct, frozen=True, kw_only=True):
    """One phase of one case."""

    # Identity
    schema_version: Annotated[int, _is("The format that the row was written in.")] = SCHEMA_VERSION
    id: Annotated[str, _is("The row's unique id.")]
    case_id: Annotated[str, _is("Shared by the phases of one case.")]
    run_id: Annotated[str, _is("Shared by the cases of one command. Each imported trtexec run has its own.")]
    measured_at: Annotated[datetime, _is("When it was measured, in UTC.")]
    host: Annotated[Text, _is("The host's name, or `--host-name`.")] = None
    source: Annotated[str, _is("`collector` or `trtexec`.")] = "collector"
    track: Annotated[str, _is("Which history the row joins.")] = MAIN_TRACK
    tags: Annotated[dict[str, str], _is("The `--tag` labels.")] = {}
    phase: Annotated[
        Phase, _is("`warm`, which every case has, `cold`, `after_build`, `idle`, `shape_change` or `load`.")
    ]
    status: Annotated[Status, _is("`ok`, `invalid` (timed, but failed the output check), `unsupported` or `failed`.")]
    error: Annotated[Text, _is("Why the status is not `ok`, in words.")] = None

    # What was measured
    model: Annotated[str, _is("The name that users know the model by.")]
    model_path: Annotated[Text, _is("The model as it was given: a path, `builtin:NAME` or `hf:NAME`.")] = None
    model_revision: Annotated[Text, _is("The commit of a model from the Hugging Face hub.")] = None
    model_hash: Annotated[Text, _is("SHA-256 of the model file and its external weights.")] = None
    engine_hash: Annotated[Text, _is("SHA-256 of the engine.")] = None
    batch_size: Annotated[Count, _is("The batch size that was really bound.")] = None
    input_shapes: Annotated[Text, _is("The shapes that were really bound, as `mask:2x128,x:2x3x224x224`.")] = None
    item_shapes: Annotated[Text, _is("The same without the batch dimension.")] = None
    dims: Annotated[dict[str, int] | None, _is("The size that each named dynamic dimension was given.")] = None
    new_tokens: Annotated[Count, _is("The tokens of each item that a decoder's request takes: a prompt, or 1.")] = None
    cached_tokens: Annotated[Count, _is("The tokens in a decoder's cache; 0 for the first token.")] = None
    rebatched: Annotated[Flag, _is("Whether the model was exported at another, fixed batch size.")] = None
    backend: Annotated[
        Text, _is("`tensorrt`, `tensorrt-rtx`, `cpu` (ONNX Runtime), or the baseline `torch` or `torch-compile`.")
    ] = None
    backend_version: Annotated[Text, _is("The backend's version.")] = None
    device: Annotated[Text, _is("The product name of the GPU, Jetson board or CPU.")] = None

    # Settings that change the work
    precision: Annotated[str, _is("`fp32`, `fp16`, `bf16`, `int8` or `fp8`; else `mixed` or `unknown`.")]
    io_precision: Annotated[Text, _is("`fp32`, or `native` for I/O in the layers' own 16-bit type.")] = None
    cuda_graph: Annotated[Flag, _is("Whether a CUDA graph was asked for.")] = None
    tf32: Annotated[Flag, _is("Whether FP32 layers were allowed to use TF32.")] = None
    power_mode: Annotated[Text, _is("A Jetson's nvpmodel power mode.")] = None
    keep_fp32: Annotated[Text, _is("The operators and nodes that `--keep-fp32` named.")] = None
    keep_fp16: Annotated[Text, _is("The operators and nodes that `--keep-fp16` named.")] = None
    shape_profile: Annotated[Text, _is("The min, opt and max shapes of an engine built for a range.")] = None
    workspace_mib: Annotated[Count, _is("The builder's limit on scratch memory, if given.")] = None
    optimization_level: Annotated[Count, _is("The builder's optimization level, if given.")] = None
    sparsity: Annotated[Text, _is("`enable` if sparse kernels were allowed, or trtexec's `force`; else NULL.")] = None
    aux_streams: Annotated[Count, _is("The most auxiliary streams, if given.")] = None
    hardware_compatible: Annotated[Text, _is("`ampere+`, or trtexec's `same compute capability`; else NULL.")] = None
    version_compatible: Annotated[Flag, _is("True if built for later TensorRTs too, else NULL.")] = None
    weakly_typed: Annotated[Flag, _is("True for `--weakly-typed`; else NULL, as in every import.")] = None
    timing_cache_source: Annotated[Text, _is("`empty`, or the `--timing-cache` file; NULL for the shared one.")] = None
    plugins: Annotated[Text, _is("The file names of the plugin libraries.")] = None
    plugins_hash: Annotated[Text, _is("SHA-256 of those files, one after another.")] = None
    runtime_cache: Annotated[Flag, _is("True if TensorRT-RTX's runtime cache was used, else NULL.")] = None
    inputs_file: Annotated[Text, _is("The name of the `--inputs` file; NULL for generated inputs.")] = None
    inputs_hash: Annotated[Text, _is("SHA-256 of that file.")] = None
    calibration_file: Annotated[Text, _is("The name of the `--calibration` file, if there was one.")] = None
    calibration_hash: Annotated[Text, _is("SHA-256 of that file. Format 1 does not have it.")] = None
    calibration_method: Annotated[Text, _is("`percentile` or `mse`; NULL for `max`.")] = None
    smoothing: Annotated[Flag, _is("True if INT8's outliers were moved into the weights, else NULL.")] = None
    idle_gap_s: Annotated[Number, _is("The pause before each request of an `idle` row.")] = None
    copies: Annotated[Flag, _is("Whether inputs and outputs were copied in the timed requests.")] = None
    on_gpu: Annotated[Text, _is("The tensors that are not copied with each request; NULL if all are.")] = None
    streams: Annotated[Count, _is("How many streams ran at once.")] = None
    gather: Annotated[Flag, _is("True if single requests were batched as they waited, else NULL.")] = None
    asked_per_s: Annotated[Number, _is("The `--rate` of a `load` row; NULL where a search chose the rate.")] = None
    p99_budget_ms: Annotated[Number, _is("The `--p99-ms` of the search that a `load` row belongs to.")] = None
    search_step: Annotated[Count, _is("Which point on a search's way, from 1; NULL for its confirmed answer.")] = None
    soak_s: Annotated[Number, _is("How long the load was held, on a soak's row.")] = None
    shape_change: Annotated[Text, _is("`first` for shapes that were new to the process, or `alternating`.")] = None
    dla_core: Annotated[Count, _is("The DLA core, if the engine ran on one.")] = None

    # What was really used
    cuda_graph_used: Annotated[Flag, _is("Whether these timings replayed a CUDA graph.")] = None
    cuda_graph_note: Annotated[Text, _is("Why a CUDA graph could not be used.")] = None
    tf32_used: Annotated[Flag, _is("Whether the layers' kernels show TF32; NULL if their names do not tell.")] = None
    io_precision_used: Annotated[Text, _is("The type of the floating-point I/O tensors, or `mixed`.")] = None
    precision_used: Annotated[Text, _is("The type that the layers spent the most time in.")] = None
    precision_method: Annotated[Text, _is("`as_given`, `converted`, `quantized` or `builder` (weakly typed).")] = None
    unquantized_precision: Annotated[Text, _is("The type of a quantized model's other operators.")] = None
    calibration: Annotated[Text, _is("What set the scales: `generated`, `model` (its own) or a file's name.")] = None
    timing_only: Annotated[Flag, _is("True if calibrated on generated data: not an engine to deploy.")] = None
    fp32_node_count: Annotated[Count, _is("How many nodes a 16-bit conversion left in FP32.")] = None
    fp32_nodes: Annotated[Text, _is("Their names by reason, up to 100 for each: `overflow: a, b; ...`.")] = None
    quantized_share: Annotated[Number, _is("The share of convolutions' and matrices' weights that we quantized.")] = (
        None
    )
    quantized_note: Annotated[Text, _is("How many of those nodes were quantized, and why the others were not.")] = None

    # Timings
    timing_count: Annotated[Count, _is("How many requests were timed.")] = None
    process_count: Annotated[Count, _is("How many fresh processes they came from.")] = None
    stop_reason: Annotated[Text, _is("`converged`, `time_cap`, `count_cap`, `duration` or `quick`.")] = None
    sampling_s: Annotated[Number, _is("Time spent sampling, over all processes.")] = None
    latency_method: Annotated[Text, _is("`wall` for ours, `event_sum` for trtexec's.")] = None
    wait_method: Annotated[Text, _is("How the host waited: `spin`, `block`, or `call` on the CPU backend.")] = None
    latency_min_ms: Annotated[Number, _is("The fastest request.")] = None
    latency_mean_ms: Annotated[Number, _is("The mean latency.")] = None
    latency_p50_ms: Annotated[Number, _is("Median time of one request: copy in, infer, copy out, wait.")] = None
    latency_p90_ms: Annotated[Number, _is("90th percentile of latency; NULL without enough timings.")] = None
    latency_p95_ms: Annotated[Number, _is("95th percentile of latency; NULL without enough timings.")] = None
    latency_p99_ms: Annotated[Number, _is("99th percentile of latency; NULL without enough timings.")] = None
    latency_max_ms: Annotated[Number, _is("The slowest request.")] = None
    latency_p50_low_ms: Annotated[Number, _is("Lower end of the median latency's 95% interval.")] = None
    latency_p50_high_ms: Annotated[Number, _is("Upper end of the median latency's 95% interval.")] = None
    latency_p99_low_ms: Annotated[Number, _is("Lower end of the p99 latency's 95% interval.")] = None
    latency_p99_high_ms: Annotated[Number, _is("Upper end of the p99 latency's 95% interval.")] = None
    compute_mean_ms: Annotated[Number, _is("The mean compute time.")] = None
    compute_p50_ms: Annotated[Number, _is("Median time of the inference alone, between CUDA events.")] = None
    compute_p90_ms: Annotated[Number, _is("90th percentile of compute time.")] = None
    compute_p95_ms: Annotated[Number, _is("95th percentile of compute time.")] = None
    compute_p99_ms: Annotated[Number, _is("99th percentile of compute time.")] = None
    compute_p50_low_ms: Annotated[Number, _is("Lower end of the median compute time's 95% interval.")] = None
    compute_p50_high_ms: Annotated[Number, _is("Upper end of the median compute time's 95% interval.")] = None
    compute_cv_percent: Annotated[Number, _is("Standard deviation of compute time over its mean.")] = None
    enqueue_p50_ms: Annotated[Number, _is("Median time that the host took to launch the inference.")] = None
    h2d_p50_ms: Annotated[Number, _is("Median time of copying the inputs to the device.")] = None
    d2h_p50_ms: Annotated[Number, _is("Median time of copying the outputs back.")] = None
    cpu_time_ms: Annotated[Number, _is("Mean CPU time of the process for one request, over all its threads.")] = None
    items_per_s: Annotated[Number, _is("Items a second on one stream, queued back to back without copies.")] = None
    probe_latency_p50_ms: Annotated[Number, _is("Median latency in the other launch mode, by a short probe.")] = None
    probe_compute_p50_ms: Annotated[Number, _is("Median compute time in the other launch mode.")] = None
    probe_enqueue_p50_ms: Annotated[Number, _is("Median launch time in the other launch mode.")] = None

    steady_latency_p50_ms: Annotated[Number, _is("On a `shape_change` row, the same requests if the shape stays.")] = (
        None
    )
    changed_shapes: Annotated[Text, _is("The other shapes of a `shape_change` row, between semicolons.")] = None

    # On `load` rows. Latency runs from when a request was due. It is NULL unless `load_outcome` is `steady`.
    offered_per_s: Annotated[Number, _is("Items that arrived a second; NULL where every stream was kept busy.")] = None
    served_per_s: Annotated[Number, _is("Items that were answered a second, copies included.")] = None
    served_low_per_s: Annotated[Number, _is("Lower end of the served rate's 95% interval.")] = None
    served_high_per_s: Annotated[Number, _is("Upper end of the served rate's 95% interval.")] = None
    load_outcome: Annotated[Text, _is("`steady`, `overloaded` (the device) or `generator_late` (the host).")] = None
    load_note: Annotated[Text, _is("Why a load has no p99 or a search no answer, or that batches were padded.")] = None
    wait_mean_ms: Annotated[Number, _is("Mean time from when a request was due until it was launched.")] = None
    generator_late_p99_ms: Annotated[Number, _is("99th percentile of how late the host noticed an arrival.")] = None
    gathered_mean: Annotated[Number, _is("The mean count of requests in a gathered batch.")] = None

    # Start-up, on `cold` and `after_build` rows: each stage's median over the processes
    import_ms: Annotated[Number, _is("Importing the backend's libraries.")] = None
    cuda_start_ms: Annotated[Number, _is("Starting CUDA and creating its context.")] = None
    read_ms: Annotated[Number, _is("Reading the engine file.")] = None
    deserialize_ms: Annotated[Number, _is("Deserializing the engine, or creating the CPU session.")] = None
    create_context_ms: Annotated[Number, _is("Creating the execution context; TensorRT-RTX compiles here.")] = None
    allocate_ms: Annotated[Number, _is("Setting shapes, and allocating and binding buffers.")] = None
    first_inference_ms: Annotated[Number, _is("The first request.")] = None
    time_to_first_result_ms: Annotated[Number, _is("The sum of these stages.")] = None

    # The engine and its cost
    build_s: Annotated[Number, _is("How long the engine took to build, whenever that was.")] = None
    engine_cached: Annotated[Flag, _is("Whether the engine came from the cache.")] = None
    timing_cache: Annotated[Text, _is("Mainline TensorRT's timing cache at the build: `empty` or `reused`.")] = None
    warnings: Annotated[Text, _is("What TensorRT warned of while it built and loaded the engine, a line each.")] = None
    engine_bytes: Annotated[Count, _is("The size of the engine file.")] = None
    context_memory_bytes: Annotated[Count, _is("The device memory that an execution context needs.")] = None
    gpu_memory_bytes: Annotated[Count, _is("The engine's GPU memory. NULL on a Jetson, or in a reused worker.")] = None
    input_bytes: Annotated[Count, _is("Bytes that each request copies in.")] = None
    output_bytes: Annotated[Count, _is("Bytes that each request copies out.")] = None
    power_w: Annotated[Number, _is("Mean power while sampling; NULL if that took under a second.")] = None
    energy_per_item_mj: Annotated[Number, _is("Millijoules for each item while sampling.")] = None

    # Layers: shares of profiled time, from 0 to 1. What is missing from 1 ran in other or unknown types.
    layer_count: Annotated[Count, _is("How many layers the engine has.")] = None
    fp32_time_share: Annotated[Number, _is("Share of layer time in FP32 or TF32.")] = None
    fp16_time_share: Annotated[Number, _is("Share of layer time in FP16.")] = None
    bf16_time_share: Annotated[Number, _is("Share of layer time in BF16.")] = None
    int8_time_share: Annotated[Number, _is("Share of layer time in INT8.")] = None
    fp8_time_share: Annotated[Number, _is("Share of layer time in FP8.")] = None
    reformat_time_share: Annotated[Number, _is("Share of layer time spent only converting types or layouts.")] = None

    # Output check, the same on every row of a case
    output_check: Annotated[Text, _is("`pass`, `fail` or `unchecked`.")] = None
    checked_on: Annotated[Text, _is("What the check rested on: `generated`, `inputs`, `eval` or `labels`.")] = None
    output_error: Annotated[Number, _is("The worst output's error against the reference, over all items.")] = None
    output_tolerance: Annotated[Number, _is("The error that was allowed.")] = None
    output_spread: Annotated[Number, _is("The worst disagreement between executions on one input.")] = None
    blocking_spread: Annotated[Number, _is("The same with blocking launches, where executions disagreed.")] = None
    output_repeatable: Annotated[Flag, _is("Whether the executions agreed with each other.")] = None
    output_nonfinite: Annotated[Count, _is("The most unexpected NaN or infinite values in one execution.")] = None
    output_executions: Annotated[Count, _is("How many executions were checked.")] = None
    output_note: Annotated[Text, _is("Which output was worst and by what measure, or why none was checked.")] = None
    output_items: Annotated[Count, _is("How many items the error is over.")] = None
    reference_file: Annotated[Text, _is("The name of the `--reference` model, if there was one.")] = None
    reference_hash: Annotated[Text, _is("SHA-256 of that model and its external weights.")] = None

    # Accuracy over the `--eval` items, the same on every row of a case
    eval_file: Annotated[Text, _is("The name of the `--eval` file or folder.")] = None
    eval_hash: Annotated[Text, _is("SHA-256 of that file; for images and texts, of their tensors and labels.")] = None
    eval_items: Annotated[Count, _is("How many items went through the engine.")] = None
    eval_cosine_mean: Annotated[Number, _is("The mean cosine between an item's output and the reference's.")] = None
    eval_cosine_min: Annotated[Number, _is("The lowest such cosine.")] = None
    eval_agreement: Annotated[Number, _is("The share of top-1 classes that are the reference's.")] = None
    eval_accuracy: Annotated[Number, _is("The share of top-1 classes that are the file's `labels`.")] = None
    eval_reference_accuracy: Annotated[Number, _is("The same share for the reference.")] = None
    eval_worst_items: Annotated[Text, _is("The 10 items with the largest error, worst first, counted from 0.")] = None

    # Quality over the `--eval` items, in the task's own metric, the same on every row of a case
    task: Annotated[Text, _is("`classify`, `detect`, `segment`, `embed`, `rank`, `language` or your function.")] = None
    quality_metric: Annotated[Text, _is("What `quality` is, such as `top-1` or `mAP`.")] = None
    quality: Annotated[Number, _is("The engine's score. Without labels, FP32's answers are the labels.")] = None
    reference_quality: Annotated[Number, _is("The FP32 model's score.")] = None
    quality_loss_percent: Annotated[Number, _is("What the engine loses, as a share of that. A gain is below 0.")] = None
    quality_loss_low_percent: Annotated[Number, _is("Lower end of the loss's paired 95% interval.")] = None
    quality_loss_high_percent: Annotated[Number, _is("Upper end of the loss's paired 95% interval.")] = None
    quality_kl_divergence: Annotated[Number, _is("For `language`: the mean KL divergence from FP32, in nats.")] = None
    quality_changed_items: Annotated[Count, _is("How many items' answers, or queries', differ from FP32's.")] = None
    quality_changes: Annotated[Text, _is("The 10 worst of them, one a line, each with both answers.")] = None
    quality_note: Annotated[Text, _is("Why there is no score or no loss.")] = None
    max_loss_percent: Annotated[Number, _is("The `--max-loss` that was given; NULL for the default of 1.")] = None

    # The machine. GPU state is read during warm sampling; NULL means not checked.
    gpu_index: Annotated[Count, _is("The CUDA device number that was timed.")] = None
    gpu_uuid: Annotated[Text, _is("That GPU's UUID, or its MIG slice's.")] = None
    compute_capability: Annotated[Text, _is("Its compute capability, as `9.0`.")] = None
    driver_version: Annotated[Text, _is("The NVIDIA driver's version.")] = None
    cuda_version: Annotated[Text, _is("The CUDA version that the driver supports.")] = None
    sm_clock_mhz: Annotated[Number, _is("The median SM clock.")] = None
    sm_clock_min_mhz: Annotated[Number, _is("The lowest SM clock that was seen.")] = None
    sm_clock_limit_mhz: Annotated[Number, _is("The highest SM clock that the GPU allows.")] = None
    memory_clock_mhz: Annotated[Number, _is("The median memory clock.")] = None
    temperature_c: Annotated[Number, _is("The highest GPU temperature that was seen.")] = None
    power_limit_w: Annotated[Number, _is("The enforced power limit.")] = None
    throttle_reasons: Annotated[Text, _is("What held the clocks down, comma-separated; empty for nothing.")] = None
    other_processes: Annotated[Count, _is("The most other processes that were seen on the GPU.")] = None
    collector_version: Annotated[Text, _is("The version of trtscope that wrote the row.")] = None
    command: Annotated[Text, _is("The command that reproduces the row.")] = None
    trtexec_command: Annotated[Text, _is("The command that builds and times the same case with trtexec.")] = None

    # Lists
    latency_samples_ms: Annotated[list[float] | None, _is("Every latency, process after process.")] = None
    compute_samples_ms: Annotated[list[float] | None, _is("Every compute time, process after process.")] = None
    process_timing_counts: Annotated[list[int] | None, _is("How many of those timings each process gave.")] = None
    next_latencies_ms: Annotated[list[float] | None, _is("The 20 requests after the first: each one's median.")] = None
    io_tensors: Annotated[list[IoTensor] | None, _is("The engine's inputs and outputs.")] = None
    layers: Annotated[list[Layer] | None, _is("The engine's layers, on `warm` rows.")] = None
    nodes: Annotated[list[Node] | None, _is("The model's nodes that those layers compute.")] = None
    timeline: Annotated[list[SoakInterval] | None, _is("A soak, interval by interval.")] = None

    def __post_init__(self) -> None:
        """Fill in the columns that follow from others, which earlier formats lack. `views.sql` does the same."""
        if self.checked_on is None and self.output_check in ("pass", "fail"):
            msgspec.structs.force_setattr(self, "checked_on", self._checked_data())
        if self.calibration_file is None and self.calibration not in (None, *NO_CALIBRATION_FILE):
            msgspec.structs.force_setattr(self, "calibration_file", self.calibration)

    def _checked_data(self) -> str:
        if self.eval_items:
            return "eval" if self.eval_accuracy is None else "labels"
        return "inputs" if self.inputs_file else "generated"

    @property
    def is_timed(self) -> bool:
        return self.status in TIMED

    @property
    def is_imported(self) -> bool:
        return self.source != "collector"

    @property
    def is_baseline(self) -> bool:
        return self.backend in BASELINES

    @property
    def ran_on_gpu(self) -> bool:
        return capabilities(self.backend, has_gpu=self.compute_capability is not None).on_gpu


SETTING_COLUMNS = tuple(COLUMNS)

# Rows that agree in all of these are one series: they are comparable over time.
SERIES_COLUMNS = (
    "track",
    "source",
    "host",
    "device",
    "backend",
    "model",
    "item_shapes",
    "batch_size",
    "precision",
    "phase",
    *SETTING_COLUMNS,
)

STARTUP_STAGES = (
    "import_ms",
    "cuda_start_ms",
    "read_ms",
    "deserialize_ms",
    "create_context_ms",
    "allocate_ms",
    "first_inference_ms",
)
