import json
import pickle

import numpy as np
import pytest

from corexq.files.archive import VERSION, read_archive, write_archive

PLAIN = {
    "values": [None, True, 2**70, 0.1, float("nan"), -float("inf"), "身高\ud800", (), [(1, "a")]],
    "scalars": [np.float32(0.1), np.float64("nan"), np.uint64(2**63), np.bool_(True)],
    "keys": {1: "int", (0, "a"): "tuple", None: "none", 2.5: "float", np.int8(3): "numpy"},
    "looks like a tag": {"array": "array0"},
}


def write_header(path, header):
    with path.open("wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), dtype=np.uint8))


def test_values_come_back_with_their_types(tmp_path):
    write_archive(tmp_path / "model", PLAIN)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert repr(read_archive(tmp_path / "model")[0]) == repr(PLAIN)


def test_arrays_come_back_whatever_their_strides(tmp_path):
    base = np.arange(24, dtype=np.float32).reshape(4, 6)
    arrays = [base.T, base[::-2, 1::2], base > 3, np.array(3), np.empty((0, 2), dtype=np.int8)]
    write_archive(tmp_path / "model", arrays)
    for read, written in zip(read_archive(tmp_path / "model")[0], arrays, strict=True):
        np.testing.assert_array_equal(read, written, strict=True)


@pytest.mark.parametrize("value", [{1}, len, np.array(["a"], dtype=object), np.datetime64("2020")])
def test_what_cannot_be_saved_is_named_and_the_old_file_stays(tmp_path, value):
    write_archive(tmp_path / "model", "old")
    with pytest.raises(TypeError, match=r"content\['layers'\]\[1\]"):
        write_archive(tmp_path / "model", {"layers": [0, value]})
    assert read_archive(tmp_path / "model")[0] == "old"


def test_no_cut_or_flipped_byte_gives_other_content(tmp_path):
    path = tmp_path / "model"
    write_archive(path, {"a": np.arange(5), "b": "text"})
    whole, expected = path.read_bytes(), repr(read_archive(path)[0])
    for position in range(0, len(whole), 3):
        path.write_bytes(whole[:position])
        with pytest.raises(ValueError, match="corexq model file"):
            read_archive(path)
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        try:
            assert repr(read_archive(path)[0]) == expected
        except ValueError as error:
            assert "corexq model file" in str(error)


def test_foreign_files_are_refused(tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps({}))
    np.savez(tmp_path / "arrays.npz", a=np.arange(3))
    np.savez(tmp_path / "objects.npz", header=np.array([{}], dtype=object))
    write_header(tmp_path / "other", {"format": "other"})
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="not a corexq model file"):
            read_archive(path)


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    write_header(tmp_path / "model", {"format": "corexq", "version": VERSION + 1})
    with pytest.raises(ValueError, match="newer corexq"):
        read_archive(tmp_path / "model")
