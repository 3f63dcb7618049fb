"""Available memory, including the limit that a container or JupyterHub sets."""

import re
from pathlib import Path

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_PROCESS_CGROUP = Path("/proc/self/cgroup")


def get_total_memory() -> int:
    """Return the memory that this process may use, in bytes."""
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _read_cgroup_limits())])


def get_free_memory() -> int:
    """Return the memory that this process can still allocate, in bytes."""
    remaining = (max(limit - used, 0) for limit, used in _read_cgroup_limits())
    return min([psutil.virtual_memory().available, *remaining])


def _read_cgroup_limits() -> list[tuple[int, int]]:
    """Read the limit and the usage of each Linux control group (version 2) of this process.

    The page cache is not counted as usage, because the kernel can reclaim it.
    """
    if not _PROCESS_CGROUP.exists():
        return []
    process_group = Path(
        "".join(re.findall("^0::/(.*)", _PROCESS_CGROUP.read_text("utf-8"), re.MULTILINE))
    )
    limits = []
    for group in (_CGROUP_ROOT / level for level in (process_group, *process_group.parents)):
        path = group / "memory.max"
        if path.exists() and (limit := path.read_text("utf-8").strip()) != "max":
            usage = dict(map(str.split, (group / "memory.stat").read_text("utf-8").splitlines()))
            limits.append((int(limit), int(usage["anon"]) + int(usage["shmem"])))
    return limits
