"""`pytorch-as-fast` and `pytorch-gain`: an engine against its PyTorch baselines."""

from msgspec.structs import replace

from trtscope_results.capabilities import TORCH, TORCH_COMPILE
from trtscope_results.comparable.alike import Peers
from trtscope_results.findings.finding import Diagnosis, Observation
from trtscope_results.findings.rules.overheads import enqueue_line, launches, launches_matter
from trtscope_results.stats.ratio import ratio_of
from trtscope_results.store.schema import Row
from trtscope_results.text.figures import ms, times
from trtscope_results.text.gains import baseline_name, gain

WORTH_AN_ENGINE = 1.05  # Like a verdict of "same", it takes error bars that rule this gain out.
LARGE_GAIN = 2.0

_AS_FAST = Diagnosis(
    next_step="This engine buys no time. Stay with PyTorch, unless you need an engine's quicker start or smaller"
    " runtime, or try another precision or batch size."
)
_MAY_BE_AS_FAST = Diagnosis(
    severity="note",
    title="PyTorch may be as fast as the engine",
    next_step="One process gives no error bar. Measure both in several before you choose between them.",
)
_LAUNCHES = Diagnosis(
    severity="note",
    title="Much of the gain over PyTorch is in launches",
    cause="Eager PyTorch launches each kernel from Python, more slowly than the GPU runs them.",
    next_step="A CUDA graph or torch.compile gets part of that gain without an engine. Compare with those too.",
)
_KERNELS = Diagnosis(
    severity="note",
    cause="Launches do not explain it, so the engine's own kernels are faster.",
    next_step="torch.compile fuses kernels too. Compare with it as well.",
)
_UNEXPLAINED = Diagnosis(severity="note", next_step="Compare with torch.compile as well.")
_COMPARED = "Judge the engine against torch.compile, which needs no export."


def pytorch_as_fast(row: Row, peers: Peers) -> Observation | None:
    best = min(peers.baselines.of(row), key=lambda each: each.latency_p50_ms or 0, default=None)
    ratio = best and ratio_of(best, row, "latency")
    if best is None or not ratio or ratio.high >= WORTH_AN_ENGINE:
        return None
    is_unsettled = ratio.difference.verdict == "too noisy" and ratio.difference.high_percent is None
    return Observation(
        code="pytorch-as-fast",
        diagnosis=_MAY_BE_AS_FAST if is_unsettled else _AS_FAST,
        row=row,
        others=(best,),
        claim=f"the engine takes {ms(ratio.bottom.value)}, and {baseline_name(best)} {ms(ratio.top.value)}.",
        summary=f"{ms(ratio.bottom.value)}, against {ms(ratio.top.value)} in {baseline_name(best)}",
        evidence=(ratio.describe(baseline_name(best), "the engine"),),
        size=1 / ratio.value,
        flags={"--baseline": best.backend, "--processes": "3"} if is_unsettled else None,
    )


def pytorch_gain(row: Row, peers: Peers) -> Observation | None:
    baselines = {each.backend: each for each in peers.baselines.of(row)}
    eager, compiled = baselines.get(TORCH.name), baselines.get(TORCH_COMPILE.name)
    ratio = eager and ratio_of(eager, row, "latency")
    if eager is None or not ratio or ratio.low < LARGE_GAIN or row.status != "ok":
        return None
    both = launches(eager)
    is_launches = launches_matter(eager)
    evidence = [enqueue_line(eager)] if is_launches else []
    if both:
        left = times(both.graph_ms / ratio.bottom.value)
        evidence.append(f"As a CUDA graph PyTorch takes {ms(both.graph_ms)} in a probe, which leaves a gain of {left}.")
    if compiled:
        evidence.append(f"The engine is {gain(row, compiled)}.")
    diagnosis = _LAUNCHES if is_launches else _KERNELS if both else _UNEXPLAINED
    return Observation(
        code="pytorch-gain",
        diagnosis=replace(diagnosis, next_step=_COMPARED) if compiled else diagnosis,
        row=row,
        others=tuple(baselines.values()),
        claim=f"the engine is {gain(row, eager)}.",
        summary=f"{times(ratio.value)} as fast",
        evidence=tuple(evidence),
        size=ratio.value,
        flags=None if compiled else {"--baseline": f"{TORCH.name},{TORCH_COMPILE.name}"},
    )
