"""Refusing a request before it allocates more memory than the machine has."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
# For versions 2 and 1: the folder, and the files of the limit and of the use.
_CGROUP_FILES = (
    ("", "memory.max", "memory.current"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes"),
)


def available_memory() -> float:
    """The bytes left on the machine, in the container and under `ulimit`, whichever is least."""
    return float(
        max(min(psutil.virtual_memory().available, *_container_room(), _process_room()), 0)
    )


def _container_room() -> Iterator[float]:
    """What is left under the limit of this process's control group, and of each one above it."""
    for limit, used in _limit_files(_CGROUP_ROOT, _OWN_CGROUPS):
        with suppress(OSError, ValueError):  # a limit of "max"
            yield int(limit.read_text()) - int(used.read_text()) + _file_cache(limit.parent)


@cache
def _limit_files(root: Path, listing: Path) -> list[tuple[Path, Path]]:
    own = [Path()]
    with suppress(OSError):
        own += [Path(line.split(":", 2)[2].lstrip("/")) for line in listing.read_text().split()]
    return [
        (root / folder / group / limit, root / folder / group / used)
        for group in {each for path in own for each in (path, *path.parents)}
        for folder, limit, used in _CGROUP_FILES
        if os.path.exists(root / folder / group / limit)
    ]


def _file_cache(group: Path) -> float:
    """The use counts cached files, which the kernel drops when it needs the room."""
    with suppress(OSError):
        stats = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        return sum(int(stats.get(f"{kind}_file", 0)) for kind in ("active", "inactive"))
    return 0


def _process_room() -> float:
    if not hasattr(psutil, "RLIMIT_AS"):  # only Linux and FreeBSD
        return float("inf")
    process = psutil.Process()
    used = process.memory_info()
    pairs = (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)
    limits = ((process.rlimit(kind)[0], size) for kind, size in pairs)
    rooms = (limit - size for limit, size in limits if limit != psutil.RLIM_INFINITY)
    return min(rooms, default=float("inf"))


def require_memory(needed: float, what: str, remedy: str) -> None:
    """Raise MemoryError if `what` needs more bytes than are available."""
    available = available_memory()
    if needed > available:
        raise MemoryError(
            f"{what} would need about {needed / 1e9:,.1f} GB, but {available / 1e9:,.1f} GB "
            f"are available within the memory limit. {remedy}"
        )
