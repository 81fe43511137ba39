"""The CPU quota of this process's Linux control group, which container runtimes set."""

import math
import os
from collections.abc import Iterator
from functools import cache


@cache
def read_cpu_quota(
    membership_path: str = "/proc/self/cgroup", mount_directory: str = "/sys/fs/cgroup"
) -> int | None:
    """Return the minimum quota of the cgroup and its ancestors, rounded up to CPUs, or None."""
    quotas: list[int] = []
    for line in _read_text(membership_path).splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers:  # cgroup v2
            quotas += _read_quotas(mount_directory, group, "cpu.max")
        elif "cpu" in controllers.split(","):
            directory = f"{mount_directory}/cpu"
            quotas += _read_quotas(directory, group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min(quotas, default=None)


def _read_quotas(mount_directory: str, group: str, *file_names: str) -> Iterator[int]:
    # A container may mount its own group as the root, so the deeper directories need not exist.
    parts = [part for part in group.split("/") if part]
    for depth in range(len(parts) + 1):
        directory = "/".join([mount_directory, *parts[:depth]])
        match " ".join(_read_text(f"{directory}/{name}") for name in file_names).split():
            case [quota, period] if quota.isdecimal():  # "max" and "-1" mean unlimited
                yield math.ceil(int(quota) / int(period))


def _read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
