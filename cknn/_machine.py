"""The cores and the memory that this process may use."""

import contextlib
import functools
import math
import os
import sys
from collections.abc import Iterator
lazy import ctypes

# Below this an allocation is not worth a look at the limits.
LEAST_CHECKED_BYTES = 1 << 26


def _control_group_values(controller: str, *names: str, root: str = "") -> Iterator[list[int]]:
    """The numbers in the named files, for this process's Linux control group and each one above it.

    The controller of version 2 is "". A group that sets no limit has "max" or no file, and is left out.
    """
    with contextlib.suppress(OSError), open(f"{root}/proc/self/cgroup") as memberships:
        for _, controllers, path in (line.rstrip("\n").split(":", 2) for line in memberships):
            steps = path.rstrip("/").split("/") if controller in controllers.split(",") else []
            for depth in range(len(steps)):
                folder = f"{root}/sys/fs/cgroup/{controller}{'/'.join(steps[: depth + 1])}"
                with contextlib.suppress(OSError, ValueError):
                    words = []
                    for name in names:
                        with open(f"{folder}/{name}") as file:
                            words += file.read().split()
                    yield [int(word) for word in words]


@functools.cache
def core_quota(root: str = "") -> float:
    limits = [
        *_control_group_values("", "cpu.max", root=root),
        *_control_group_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us", root=root),
    ]
    return min((math.ceil(quota / period) for quota, period in limits if quota > 0), default=math.inf)


def usable_cores() -> int:
    """By CPU affinity, container quota, OMP_NUM_THREADS and PYTHON_CPU_COUNT."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for variable in ("OMP_NUM_THREADS", "PYTHON_CPU_COUNT"):
        requested = os.environ.get(variable, "").partition(",")[0].strip()
        if requested.isdecimal() and int(requested) > 0:
            cores = min(cores, int(requested))
    return int(min(cores, core_quota()))


@functools.cache
def usable_memory() -> float:
    """In bytes."""
    limits = [
        *_control_group_values("", "memory.max"),
        *_control_group_values("memory", "memory.limit_in_bytes"),
    ]
    return min([_physical_memory(), *(limit for (limit,) in limits)])


def fits_in_memory(n_bytes: float) -> bool:
    return n_bytes < LEAST_CHECKED_BYTES or n_bytes <= usable_memory()


def check_memory(n_bytes: float, result: str, remedy: str) -> None:
    """Refuse at once what the system would grant, and then end the process for using."""
    if not fits_in_memory(n_bytes):
        raise MemoryError(
            f"{result} would take about {n_bytes / 1e9:,.1f} GB, and this process may use "
            f"{usable_memory() / 1e9:,.1f} GB. {remedy}"
        )


def _physical_memory() -> int:
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which starts with its own size
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1]
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
