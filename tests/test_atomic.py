import errno
import json
import os

import pytest

from ootrain.atomic import atomic_output, output_lock, refuse_overlap, write_atomically
from ootrain.document import Damaged, Numbers, compact_json, dump_document, load_document
from ootrain.errors import OotrainError, TryAgain, UsageError


def test_a_failed_write_leaves_the_earlier_output_and_is_named(tmp_path):
    output = tmp_path / "out"
    output.write_text("earlier")
    with pytest.raises(OSError) as failure, atomic_output(output) as temporary:
        temporary.write_text("half")
        raise OSError(errno.ENOSPC, "full")
    assert failure.value.filename == str(output)
    assert output.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [output]


def test_a_rerun_clears_leftovers_and_keeps_permissions_and_links(tmp_path):
    output, link, other = tmp_path / "out", tmp_path / "link", tmp_path / "other"
    output.touch(0o640)
    other.write_text("not ours")
    link.symlink_to(output)
    (tmp_path / ".out.partial").symlink_to(other)
    write_atomically(link, b"new")
    assert (output.read_text(), other.read_text()) == ("new", "not ours")
    assert output.stat().st_mode & 0o777 == 0o640 and link.is_symlink()
    assert sorted(tmp_path.iterdir()) == [link, other, output]


def test_the_file_is_synced_before_it_is_renamed_and_the_folder_after(tmp_path, monkeypatch):
    output, synced = tmp_path / "out", []
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, output.exists()))
    )
    write_atomically(output, b"new")
    assert synced == [(output.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_only_a_plain_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UsageError, match="not a plain file"):
        write_atomically(tmp_path / "pipe", b"")


def test_a_second_writer_is_told_to_try_again(tmp_path):
    (tmp_path / ".out.lock").touch()  # as a killed run leaves it
    with output_lock(tmp_path / "out"):
        with pytest.raises(TryAgain, match="Another run"), output_lock(tmp_path / "out"):
            pass
        assert (tmp_path / ".out.lock").exists()
    assert not list(tmp_path.iterdir())


def test_an_output_may_not_replace_an_input_under_any_name(tmp_path):
    source = tmp_path / "in.csv"
    source.touch()
    (tmp_path / "soft").symlink_to(source)
    (tmp_path / "hard").hardlink_to(source)
    for output in (source, tmp_path / "soft", tmp_path / "hard", tmp_path):
        with pytest.raises(UsageError, match="would replace the input"):
            refuse_overlap(output, [source])
    refuse_overlap(tmp_path / "new.csv", [source])


def test_any_flipped_bit_of_a_document_is_refused(tmp_path):
    document = dump_document("store", 1, {"größe": [1.5, None]})
    assert json.loads(document)["content"] == load_document("store", 1, document, tmp_path, "")
    for bit in range(8 * len(document)):
        changed = bytearray(document)
        changed[bit // 8] ^= 1 << bit % 8
        with pytest.raises(OotrainError, match=tmp_path.name):
            load_document("store", 1, bytes(changed), tmp_path, "")


def test_another_kind_or_a_newer_version_of_document_is_refused(tmp_path):
    with pytest.raises(Damaged, match="not an ootrain store"):
        load_document("store", 1, dump_document("model", 1, {}), tmp_path, "")
    with pytest.raises(OotrainError, match=r"format version 2.*Upgrade"):
        load_document("store", 1, dump_document("store", 2, {}), tmp_path, "")


def test_many_numbers_and_odd_file_names_come_back_exactly(tmp_path):
    numbers = [5e-324, -0.0, 1e-7, 0.1 + 0.2, 1e16, 1.7976931348623157e308, 2**53 + 1]
    content = {"columns": [{"edges": Numbers(numbers), "path": 'caf\udce9 "1".csv'}], "none": []}
    assert repr(
        load_document("store", 1, dump_document("store", 1, content), tmp_path, "")
    ) == repr(content)


def test_numbers_keep_their_spelling_which_a_models_bytes_depend_on():
    numbers = Numbers([1.0, -0.0, 1e-5, 1e-7, 1e15, 1e16, 0.1 + 0.2, 7])
    assert (
        compact_json(numbers)
        == "[1.0,-0.0,0.00001,1e-7,1000000000000000.0,1e+16,0.30000000000000004,7]"
    )
