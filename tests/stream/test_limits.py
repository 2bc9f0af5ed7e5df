import pytest

from corexq.stream import limits


@pytest.mark.parametrize(
    ("folder", "limit", "use"),
    [
        ("job", "memory.max", "memory.current"),
        ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes"),
    ],
)
def test_a_containers_limit_is_respected(tmp_path, monkeypatch, folder, limit, use):
    (tmp_path / "own").write_text("0::/job/step\n")
    group = tmp_path / folder
    group.mkdir()
    (group / limit).write_text("3000000\n")
    (group / use).write_text("2500000\n")
    (group / "memory.stat").write_text("anon 1500000\ninactive_file 1000000\n")
    monkeypatch.setattr(limits, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "_OWN_CGROUPS", tmp_path / "own")
    assert limits.available_memory() == 1_500_000
    with pytest.raises(MemoryError, match="memory limit"):
        limits.require_memory(2e6, "This", "Do less.")
    (group / limit).write_text("max\n")
    assert limits.available_memory() > 3e6
