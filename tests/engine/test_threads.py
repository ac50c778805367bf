import pytest

from fernery.engine import threads

V1 = "4:memory:/other\n3:cpuset:/other\n2:cpu,cpuacct:/docker/abc\n0::/other\n"


def v1(group, quota):
    return {f"cpu/{group}/cpu.cfs_quota_us": quota, f"cpu/{group}/cpu.cfs_period_us": 100_000}


@pytest.mark.parametrize(
    ("memberships", "files", "cores"),
    [
        pytest.param(V1, v1(".", 150_000), [2], id="v1 container"),
        pytest.param(V1, v1(".", -1) | v1("docker/abc", 50_000), [1], id="v1 host"),
        pytest.param(V1, v1(".", -1) | v1("other", 50_000), [], id="v1 without a quota"),
        pytest.param("0::/\n", {"cpu.max": "300000 100000"}, [3], id="v2 container"),
        pytest.param(
            "0::/a.slice/b:c.service\n",
            {"a.slice/cpu.max": "400000 100000", "a.slice/b:c.service/cpu.max": "max 100000"},
            [4],
            id="v2 parent",
        ),
    ],
)
def test_a_cpu_quota_is_found(tmp_path, memberships, files, cores):
    files = {f"sys/fs/cgroup/{name}": f"{text}\n" for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": memberships}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(threads.cpu_quotas(tmp_path)) == cores


def test_a_system_without_cgroups_has_no_quota(tmp_path):
    assert list(threads.cpu_quotas(tmp_path)) == []


def test_the_least_quota_bounds_the_threads(monkeypatch):
    monkeypatch.delenv("FERNERY_THREADS", raising=False)
    monkeypatch.setattr(threads, "cpu_quotas", lambda: [64, 1])
    assert threads.thread_count.__wrapped__() == 1
