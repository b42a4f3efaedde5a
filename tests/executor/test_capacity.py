import pytest

from jobyard_executor.capacity import Cgroups, default_slots

MIB = 2**20


@pytest.mark.parametrize(
    ("cpus", "memory", "slots"), [(2, 8192, 8), (16, 512, 4), (0.25, 8192, 2), (4, 64, 2), (1.5, 8192, 6)]
)
def test_slots_are_four_per_cpu_within_the_memory_and_at_least_two(cpus, memory, slots):
    assert default_slots(cpus, memory * MIB) == slots


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/app\n",
            "sys/fs/cgroup/pod/cpu.max": "50000 100000\n",
            "sys/fs/cgroup/pod/app/cpu.max": "max 100000\n",
            "sys/fs/cgroup/pod/memory.max": "max\n",
            "sys/fs/cgroup/pod/app/memory.max": f"{256 * MIB}\n",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/1\n2:cpu,cpuacct:/docker/1\n",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "50000\n",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{256 * MIB}\n",
        },
    ],
    ids=["version 2", "version 1"],
)
def test_a_containers_limits_count(tmp_path, files):
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    assert (Cgroups(tmp_path).cpus(), Cgroups(tmp_path).memory()) == (0.5, 256 * MIB)
