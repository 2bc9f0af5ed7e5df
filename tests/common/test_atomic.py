import pytest

from corexq.common.atomic import replacing


def test_the_new_file_appears_only_at_the_end(tmp_path):
    path = tmp_path / "a tree.svg"
    path.write_text("old")
    with replacing(path) as temporary:
        assert (temporary.parent, temporary.suffix) == (tmp_path, ".svg")
        temporary.write_text("new")
        assert path.read_text() == "old"
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_permissions_are_those_of_a_plain_write(tmp_path):
    plain, fresh, private = (tmp_path / name for name in ("plain", "fresh", "private"))
    plain.touch()
    private.touch(mode=0o600)
    for path in (fresh, private):
        with replacing(path) as temporary:
            temporary.write_text("new")
    assert fresh.stat().st_mode == plain.stat().st_mode
    assert private.stat().st_mode & 0o777 == 0o600


def test_a_link_is_written_through(tmp_path):
    link = tmp_path / "latest"
    link.symlink_to(tmp_path / "real")
    with replacing(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink()
    assert (tmp_path / "real").read_text() == "new"


@pytest.mark.parametrize(("name", "cause"), [("absent/a.csv", "no folder"), (".", "is a folder")])
def test_a_place_that_cannot_hold_a_file_is_named(tmp_path, name, cause):
    with pytest.raises(OSError, match=cause), replacing(tmp_path / name):
        pass
