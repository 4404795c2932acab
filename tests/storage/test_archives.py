"""The readers of tar and zip, against the files that went in."""

import os
import random
import struct
import tarfile
import tracemalloc
import zipfile
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hvd_data import ImageFolder
from hvd_data.storage.errors import StorageError
from hvd_data.storage.formats.members import PLAIN, kind_of
from hvd_data.storage.formats.tar import read_tar
from hvd_data.storage.formats.zip import read_zip, unzipped
from hvd_data.storage.stores.access import OpenFile, Stores
from tests.datasets.making import write_images
from tests.storage.making import picture, run, write_tar

FILES = {
    "a/empty": b"",
    "a/one block": bytes(512),
    "é 猫/x.jpg": random.Random(0).randbytes(3000),
    f"{'deep/' * 25}y.jpg": b"text " * 500,
}


def contents(path, is_near=True):
    stores = Stores()
    file = OpenFile(stores, str(path), stores.stat(str(path)))
    found = read_zip(file, is_near) if kind_of(file) == "zip" else read_tar(file, lambda _: None)
    files = {}
    for name, start, length, size, coding, checksum in found.members:
        data = file.at(start, length)
        files[name.decode()] = data if coding == PLAIN else unzipped(data, coding, size, checksum)
    return files, found


@pytest.fixture
def tree(tmp_path):
    for name, data in FILES.items():
        (tmp_path / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "tree" / name).write_bytes(data)
    return tmp_path / "tree"


@pytest.mark.parametrize("form", ["gnu", "pax", "ustar"])
def test_tar(tree, form):
    os.link(tree / "é 猫/x.jpg", tree / "a/hard")
    (tree / "a/soft").symlink_to("../é 猫/x.jpg")
    (tree / "a/outside").symlink_to("/nowhere")
    run(tree, "tar", f"--format={form}", "-cf", "../t.tar", ".")
    files, found = contents(tree.parent / "t.tar")
    assert files == {**FILES, **dict.fromkeys(("a/hard", "a/soft"), FILES["é 猫/x.jpg"])}
    assert found.loose_links == [b"a/outside"]


@pytest.mark.parametrize("seed", range(30))
def test_a_tar_that_was_appended_to_reads_as_it_unpacks(tmp_path, seed):
    draw, names = random.Random(seed), ["a", "b", "c", "d/a", "d/b"]
    for turn in range(3):
        root = tmp_path / str(turn)
        (root / "d").mkdir(parents=True)
        written = draw.sample(names, 3)
        for number, name in enumerate(written):
            path, kind = root / name, draw.choice(["file", "hard", "soft"])
            if kind == "hard" and number:
                os.link(root / draw.choice(written[:number]), path, follow_symlinks=False)
            elif kind == "soft":
                path.symlink_to(draw.choice(names))
            else:
                path.write_text(f"{name} of turn {turn}")
        run(root, "tar", "-rf", "../t.tar", *written)
    (out := tmp_path / "out").mkdir()
    run(out, "tar", "-xf", "../t.tar")
    files, found = contents(tmp_path / "t.tar")
    assert files == {name: (out / name).read_bytes() for name in names if (out / name).exists()}
    dangling = [name for name in names if (out / name).is_symlink() and name not in files]
    assert sorted(found.loose_links) == [name.encode() for name in dangling]


@pytest.mark.parametrize("is_near", [True, False])
@pytest.mark.parametrize("option", ["-0", "-9", "-fz", "-fd"])
def test_zip(tree, option, is_near):
    run(tree, "zip", "-r", option, "../t.zip", ".")
    assert contents(tree.parent / "t.zip", is_near)[0] == FILES


@pytest.mark.parametrize("blocks", [1, 20, 126, 128, 2048])
def test_a_tar_of_any_record_size(tree, blocks):
    run(tree, "tar", "-b", blocks, "-cf", "../t.tar", ".")
    assert contents(tree.parent / "t.tar")[0] == FILES


def from_windows(path, names, encoding, with_unicode=False):
    class Legacy(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return self.filename.encode(encoding), self.flag_bits

    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            entry = Legacy(name)
            entry.create_system = 0
            field = struct.pack("<BI", 1, zlib.crc32(name.encode(encoding))) + name.encode()
            entry.extra = (struct.pack("<HH", 0x7075, len(field)) + field) * with_unicode
            archive.writestr(entry, picture(0))
    return path


@pytest.mark.parametrize(
    ("encoding", "classes"),
    [("cp932", ["いす", "ソファ", "ソース"]), ("cp850", ["café"]), ("cp866", ["кот"])],
)
def test_a_code_page_is_named_or_asked_for(tmp_path, encoding, classes):
    names = [f"{name}\\1.png" for name in classes]
    path = from_windows(tmp_path / "t.zip", names, encoding)
    assert ImageFolder(path, storage_options={"encoding": encoding}).classes == classes
    with pytest.raises(StorageError, match=r"code page.*storage_options=\{'encoding'"):
        ImageFolder(path)
    assert ImageFolder(from_windows(path, names, encoding, True)).classes == classes
    assert ImageFolder(from_windows(path, names, "utf-8")).classes == classes


def test_a_files_own_name_needs_no_code_page(tmp_path):
    path = from_windows(tmp_path / "t.zip", ["a\\café.png"], "cp437")
    assert list(contents(path)[0]) == ["a/café.png"]


def test_opening_a_zip_takes_little_memory(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a/bare", picture(0))
        archive.writestr("a/volume", bytes(30 << 20))
    with zipfile.ZipFile(tmp_path / "deep.zip", "w") as archive:
        archive.writestr("a/" * 30_000 + "0.png", b"")
    tracemalloc.start()
    try:
        assert len(ImageFolder(tmp_path / "t.zip")) == 1
        with pytest.raises(StorageError, match="more than 64 folders deep"):
            ImageFolder(tmp_path / "deep.zip")
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()


def test_a_link_out_of_an_archive_is_refused_where_it_may_be_a_sample(tmp_path):
    write_images(tmp_path / "data", ["train/a/0.png", "train2/a/0.png"])
    for name in ("train/notes.txt", "train/.venv", "train2/b"):
        (tmp_path / "data" / name).symlink_to("/nowhere")
    run(tmp_path / "data", "tar", "-cf", "../t.tar", ".")
    assert len(ImageFolder(tmp_path / "t.tar/train")) == 1
    with pytest.raises(StorageError, match=r"'train2/b' .* link .*--dereference"):
        ImageFolder(tmp_path / "t.tar/train2")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (("zip", "-r", "-P", "password"), "is encrypted. Unpack"),
        (("zip", "-r", "-Z", "bzip2"), "method 12.*zip -0"),
    ],
)
def test_what_cannot_be_read_by_range_is_named(tree, command, message):
    run(tree, *command, "../t.bin", ".")
    with pytest.raises(StorageError, match=message):
        contents(tree.parent / "t.bin")


def test_a_tar_that_is_cut_holed_or_joined_is_refused(tmp_path):
    whole = write_tar(
        tmp_path / "t.tar", [("a", b"1" * 600), ("b", b"2"), ("c", b"3")]
    ).read_bytes()
    for data, message in [
        *((whole[:size], "cut short") for size in (0, 300, 700, 1536, 1600, 3584)),
        (whole[:1540] + b"?" + whole[1541:], "header at byte 1,536 has a wrong checksum"),
        (whole[:1536] + bytes(1024) + whole[2560:], "goes on after an end marker"),
        (whole * 2, "tar --concatenate"),
        (whole[:700].ljust(30720, b"\0"), "begin with zeros"),
    ]:
        (tmp_path / "t.tar").write_bytes(data)
        with pytest.raises(StorageError, match=rf"t\.tar .*{message}"):
            contents(tmp_path / "t.tar")


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE])
def test_an_absurd_size_in_a_tar_is_refused(tmp_path, kind, form):
    header = tarfile.TarInfo("huge")
    header.size, header.type = 10**15 if kind == tarfile.REGTYPE else 10**9, kind
    (tmp_path / "t.tar").write_bytes(header.tobuf(form) + bytes(10240))
    with pytest.raises(StorageError, match="claims 1,000,000,000"):
        contents(tmp_path / "t.tar")


def test_a_zip_that_is_cut_or_lies(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", bytes(100_000))
    whole = (tmp_path / "t.zip").read_bytes()
    sizes = whole.index(b"PK\x01\x02") + 20

    def changed(at, number):
        (tmp_path / "t.zip").write_bytes(whole[:at] + struct.pack("<I", number) + whole[at + 4 :])
        return tmp_path / "t.zip"

    assert contents(changed(sizes + 4, 10))[0] == contents(changed(sizes - 4, 1))[0] == {"a": None}
    with pytest.raises(StorageError, match="claims 4,000,000,000 bytes"):
        contents(changed(sizes, 4 * 10**9))
    (tmp_path / "t.zip").write_bytes(whole[:-30])
    with pytest.raises(StorageError, match="cut short"):
        contents(tmp_path / "t.zip")


@given(st.booleans(), st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), max_size=4))
def test_damage_gives_our_error_or_none(tmp_path_factory, is_zip, changes):
    path = tmp_path_factory.getbasetemp() / ("damaged.zip" if is_zip else "damaged.tar")
    if is_zip:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("é", b"1")
    else:
        write_tar(path, [("é", b"1")])
    data = bytearray(path.read_bytes()[:2560])
    for where, value in changes:
        data[int(where * len(data))] = value
    path.write_bytes(data)
    stores = Stores()
    file = OpenFile(stores, str(path), stores.stat(str(path)))
    try:
        found = read_zip(file, True) if is_zip else read_tar(file, lambda _: None)
    except StorageError:
        return
    assert all(0 <= m.start <= m.start + m.length <= len(data) for m in found.members)
