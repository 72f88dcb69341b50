"""Limits are read from files laid out as the kernel's."""

import math
import os
from types import SimpleNamespace

import psutil
import pytest
from threadpoolctl import threadpool_info

from thawline.training import resources
from thawline.training.process import Process

MB = 1 << 20


def laid_out(root, groups, files):
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        path = root / (name if name.startswith("proc") else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
    return root


def test_the_tightest_limit_of_a_group_and_those_above_it_counts(tmp_path):
    files = {
        "pod/cpu.max": "150000 100000",
        "pod/app/cpu.max": "max 100000",
        "pod/memory.max": "max",
        "pod/app/memory.max": 64 * MB,
        "pod/app/memory.stat": f"anon {24 * MB}\nfile {40 * MB}",
        "other/cpu.max": "1000 100000",
    }
    root = laid_out(tmp_path, "0::/pod/app", files)
    assert (resources.cpu_quota(root), resources.free_memory(root)) == (1.5, 40 * MB)


def test_version_1_in_a_container_that_sees_its_group_as_the_topmost(tmp_path):
    files = {
        "cpu/cpu.cfs_quota_us": 50_000,
        "cpu/cpu.cfs_period_us": 100_000,
        "memory/memory.limit_in_bytes": 64 * MB,
        "memory/memory.stat": f"rss 0\ntotal_rss {4 * MB}",
    }
    root = laid_out(tmp_path, "4:memory:/docker/a1\n2:cpu,cpuacct:/docker/a1\n0::/", files)
    assert (resources.cpu_quota(root), resources.free_memory(root)) == (0.5, 60 * MB)


def test_without_limits_the_host_is_all_there(tmp_path):
    files = {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100_000}
    for root in tmp_path / "none", laid_out(tmp_path, "1:cpu:/", files):
        assert resources.cpu_quota(root) == math.inf
        assert 64 * MB < resources.free_memory(root) <= psutil.virtual_memory().total


@pytest.mark.parametrize(
    ("quota", "asked", "idle", "threads"),
    [
        (math.inf, "", 1, 8),
        (2.5, "", 1, 2),
        (0.5, "", 1, 1),
        (6, "3", 1, 3),
        (6, "", 0.5, 4),
        (6, "", 0, 1),
    ],
)
def test_threads_follow_affinity_quota_and_other_work(monkeypatch, quota, asked, idle, threads):
    clock = SimpleNamespace(monotonic=lambda: now, process_time=lambda: 0)
    monkeypatch.setattr(resources, "time", clock)
    monkeypatch.setattr(resources, "cpu_quota", lambda: quota)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setattr(psutil, "cpu_times", lambda percpu: [SimpleNamespace(idle=idle * now)] * 64)
    for name in resources._THREAD_VARIABLES:
        monkeypatch.setenv(name, asked)
    now = 0
    pools = resources.ThreadPools()
    now = 10
    assert pools.free_cores() == threads


def test_a_call_that_is_not_parallel_has_one_thread():
    process = Process(threadpool_info)
    try:
        assert {pool["num_threads"] for pool in process.call(60, "__call__")} == {1}
    finally:
        process.close()
