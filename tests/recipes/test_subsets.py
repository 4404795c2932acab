import pytest

from hvd_data.recipes.paws.subsets import read_subset

PATHS = ["/d/cat/c1.jpg", "/d/cat/0001.jpg", "/d/dog/my d1.jpg", "/d/dog/0001.jpg"]


def read(tmp_path, content):
    (tmp_path / "part.txt").write_bytes(content.encode("utf-8-sig"))
    return read_subset(tmp_path / "part.txt", len(PATHS), lambda: PATHS)


@pytest.mark.parametrize(
    "content",
    [
        "2\r\n\r\n0\r\n",
        "index\n0,\n2,\n2,\n",
        "0.000000000000000000e+00\n2.000000000000000000e+00\n",
        "#seed 1\n0\n#dogs\n2\n#end\n",
        "#list2\nc1.jpg\n#dogs\nmy d1.jpg\n",
        "my d1.jpg\nc1.jpg",
        '2\nfile,label\n"cat\\c1.jpg",0\ndog/my d1.jpg,1\n',
        "c1\n/d/dog/my d1.jpg\n",
    ],
)
def test_spellings_of_one_subset(tmp_path, content):
    assert read(tmp_path, content) == [0, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("0\n4\n", "line 2: '4' is not an index from 0 to 3"),
        ("0\n-1\n", "line 2: '-1'"),
        ("0\n1.5\n2\n", "line 2: '1.5'"),
        ("c1.jpg\nlost.jpg\n", "line 2: .*'lost.jpg'"),
        ("0001.jpg\n", "line 1: .*cat/0001.jpg or .*dog/0001.jpg"),
        ("", "is empty"),
    ],
)
def test_bad_entries_are_named(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)


def test_real_lists(corpus):
    by_index, by_name = (corpus / f"labels/subset_by_{kind}.txt" for kind in ("index", "name"))
    assert read_subset(by_index, 50_000, list) == sorted(map(int, by_index.read_text().split()))
    paths = ["/d/other.JPEG", *(f"/d/{name[:9]}/{name}" for name in by_name.read_text().split())]
    assert read_subset(by_name, len(paths), lambda: paths) == list(range(1, len(paths)))
