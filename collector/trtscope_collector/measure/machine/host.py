"""How much of this host we may use."""

import contextlib
import os
import re
import resource
from collections.abc import Iterator
from pathlib import Path

_MOST_WORKERS = 16
# A build's peak: the builder's own memory, and several copies of the weights in it and in the reference.
_WORKER_BYTES = 1500 * 2**20
_COPIES_OF_WEIGHTS = 10
_WORKERS_THAT_RUN_A_MODEL = 6  # One for each precision, and one for the reference.

# The mount, the files of the limit and the usage, and how `memory.stat` marks a total over the groups below.
_CGROUP_V1 = ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
_CGROUP_V2 = ("sys/fs/cgroup", "memory.max", "memory.current", "")


def free_memory_bytes(root: Path = Path("/")) -> int:
    """What the host has free, or less if a container's, a job's or a service's limit is nearer."""
    return min([_host_free_bytes(root), *_cgroup_free_bytes(root)])


def _cgroup_free_bytes(root: Path) -> Iterator[int]:
    """The room under each limit on this process's cgroup and those above it. The file cache counts as free."""
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit_file, usage_file, prefix = _CGROUP_V1 if controllers else _CGROUP_V2
        own = Path(group.lstrip("/"))
        # A container may see its own group at the top of the mount, whatever the group's name.
        for folder in (root / mount / each for each in (own, *own.parents)):
            with contextlib.suppress(OSError, ValueError):  # No such group, or the limit is "max".
                limit, used = (int((folder / name).read_text()) for name in (limit_file, usage_file))
                cached = re.findall(rf"^{prefix}(?:in)?active_file (\d+)", (folder / "memory.stat").read_text(), re.M)
                yield max(limit - used + sum(map(int, cached)), 0)


def _host_free_bytes(root: Path) -> int:
    meminfo = root / "proc/meminfo"
    if meminfo.exists() and (found := re.search(r"MemAvailable:\s*(\d+) kB", meminfo.read_text())):
        return int(found[1]) * 1024
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def resident_memory_bytes() -> int | None:
    """Return this process's resident memory, or None without /proc."""
    statm = Path("/proc/self/statm")
    return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") if statm.exists() else None


def parallel_workers(model_bytes: int) -> int:
    """How many workers may prepare such a model at once."""
    return _at_once(_WORKER_BYTES + _COPIES_OF_WEIGHTS * model_bytes)


def parallel_runs() -> int:
    """How many threads may run a model that this process has run once. Other workers may be doing the same."""
    return _at_once(_WORKERS_THAT_RUN_A_MODEL * 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def _at_once(each_bytes: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(min(cores, free_memory_bytes() // each_bytes, _MOST_WORKERS), 1)
