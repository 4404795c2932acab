import csv
import io
import unicodedata

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import default_collate

from hvd_data import ImageTable
from hvd_data.datasets.tables.source import MAX_LINE
from tests.datasets.making import pixels_of, touch, write_images

FILES = ["sub dir/café 1.jpg", "007.png", "NA.JPG", "sub dir/b.jpg"]
LABELS = ["None", "007", "bête", "None"]
VECTORS = [[0.5, -1], [2, 0.25], [0, 1], [-3.5, 1000]]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    names = [*FILES, "twin.jpg", "twin.png", *(f"{name}.png" for name in "abc0123")]
    return write_images(tmp_path_factory.mktemp("images"), names)


def table(root, /, content, **options):
    (root / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return ImageTable(root / "t.csv", **options)


def labels(dataset):
    if hasattr(dataset, "classes"):
        return [dataset.classes[target] for target in dataset.targets]
    return dataset.labels.tolist()


@st.composite
def dressed_tables(draw):
    """The same four rows, in any combination of the ways that people save them."""

    def maybe():
        return draw(st.booleans())

    numeric, separator = maybe(), draw(st.sampled_from(",;\t "))
    names = FILES
    if maybe():
        names = [name.replace("/", "\\") for name in names]
    if maybe():
        names = [name.rpartition(".")[0] for name in names]
    mark = draw(st.sampled_from(".,"))
    values = [[str(value).replace(".", mark) for value in vector] for vector in VECTORS]
    values = values if numeric else [[label] for label in LABELS]
    rows = [[name, *cells] for name, cells in zip(names, values, strict=True)]
    header = [draw(st.sampled_from(["path", "Image ID", "snap"])), *["x", "y"][: len(values[0])]]
    style = draw(st.sampled_from(["plain", "none", "short", "pandas", "path last"]))
    if style == "pandas":
        rows, header = [[number, *row] for number, row in enumerate(rows)], ["", *header]
    if style == "path last":
        rows, header = [[*row[1:], row[0]] for row in rows], [*header[1:], header[0]]
    rows = {"none": rows, "short": [header[1:], *rows]}.get(style, [header, *rows])
    if separator != " " and maybe():
        rows = [[*row, ""] for row in rows] + [["", ""]]
    rows.insert(2, [])

    text = io.StringIO(newline="")
    ending = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    text.write(draw(st.sampled_from(["", "4\n", "The labels of my test photographs\n\n"])))
    quoting = csv.QUOTE_ALL if maybe() else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting).writerows(rows)
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be"]))
    return text.getvalue().encode(encoding), VECTORS if numeric else LABELS


@settings(max_examples=400)
@given(dressed_tables())
def test_a_dressed_table_reads_as_the_clean_one(root, case):
    dataset = table(root, case[0])
    assert (list(dataset.files.paths), labels(dataset)) == (FILES, case[1])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("sub dir/b.jpg cat\nsub dir/café 1.jpg dog\n", ["cat", "dog"]),
        ("cat a.png\ndog b.png\n", ["cat", "dog"]),
        ("a.png\t1 0\nb.png\t0 1\n", [[1, 0], [0, 1]]),
        ("a.png\ttabby cat\nb.png\tdog\n", ["tabby cat", "dog"]),
        ("a.png 0,5 1\nb.png 2 1,5\n", [[0.5, 1], [2, 1.5]]),
        ('"path" "label"\n"1" "a.png" "cat"\n"2" "b.png" "dog"\n', ["cat", "dog"]),
        ("0,a.png,cat\n1,b.png,dog\n", ["cat", "dog"]),
        ("Unnamed: 0,id,path,x,y\n0,7,a.png,1,2\n1,9,b.png,3,4\n", [[1, 2], [3, 4]]),
        (",id,label\n0,1,3\n1,2,0\n2,3,1\n", ["3", "0", "1"]),
        (",path,label\n0,a.png,5\n1,b.png,6\n0,c.png,5\n", ["5", "6", "5"]),
        ("2,a.png,5\n0,b.png,6\n7,c.png,5\n", ["5", "6", "5"]),
        ("No.,path,label\n1,a.png,5\n2,b.png,6\n", ["5", "6"]),
        ("row,column,path\n4,1,a.png\n2,3,b.png\n", [[4, 1], [2, 3]]),
        ("path,index,x\na.png,0.5,1\nb.png,2,3\n", [[0.5, 1], [2, 3]]),
        ("path,cat,dog\na.png,True,False\nb.png,False,True\n", [[1, 0], [0, 1]]),
        ('"a.png" , "cat" \n"b.png" , "dog"\n', ["cat", "dog"]),
        ("0,1\na.png,cat\nb.png,dog\n", ["cat", "dog"]),
        ("0,1\n1,1\n2,0\n", ["1", "1", "0"]),
        ("id,label\n1.0,2.0\n2.0,10.0\n", ["2", "10"]),
        ("Image labels of 2024\na.png cat\nb.png dog\n", ["cat", "dog"]),
        (
            "#Image KIND\n#KIND: 1:cat 2:dog\n#see a.jpg\n#more words in here\na cat\nb dog\n",
            ["cat", "dog"],
        ),
        ("path,label\n#checked, twice\na.png,cat\n#b.png,cow\n#todo\nc.png,dog\n", ["cat", "dog"]),
        ("colour,path\n#f00,a.png\nred,b.png\nblue,c.png\n", ["#f00", "red", "blue"]),
        ("a X300\nb X310\nc Cessna 172\n", ["X300", "X310", "Cessna 172"]),
        (
            "path label\na.png tabby cat\nb.png sled dog\nc.png cow\n",
            ["tabby cat", "sled dog", "cow"],
        ),
        ("a.png,0-2\nb.png,60+\nc.png,3\n", ["0-2", "60+", "3"]),
        ("sep=;\npath;label\na.png;cat\n", ["cat"]),
        ("Export,,\nBy,me,\n,,\npath,,label\na.png,,cat\nb.png,,dog\n", ["cat", "dog"]),
        ("path,label\na.png,cat\n# b.png,cow\npath,label\nc.png , dog\n", ["cat", "dog"]),
    ],
)
def test_layouts(root, content, expected):
    assert labels(table(root, content)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("path,kind,split\na.png,cat,train\n", "line 1: .*'kind', 'split'.*label_columns="),
        ("path,label,valid\na.png,3,True\n", "line 1: .*'label', 'valid'"),
        ("path,x,y\na.png,1,2\n\nb.png,1\nc.png,1,2\n", "line 4: it has 2 values.*'x', 'y'"),
        ("path,x\na.png,1\nb.png,1,2\nc.png,1\n", "line 3: it has 3 values"),
        ("path,x,y\na.png,0,5,0,5\n", "line 2: it has 5 values"),
        ("path x\na.png 1 2\nb.png 1 2\n", "line 2: it has 3 values"),
        ("a.png 1\nb.png 1 0\nc.png 1 0\n", "line 1: it has 2 values"),
        ("path,x,y\na.png,1,2\nb.png,,2\n", "line 3: column 'x' has no value"),
        ("path,label\na.png,cat\nb.png,\n", "line 3: column 'label' has no value"),
        ("path,label\n,cat\nb.png,dog\nc.png,dog\n", "line 2: the image's name is missing"),
        ("a.png,1,2\nb.png,1,nan\nc.png,1,2\n", "line 2: column 2 holds 'nan'"),
        ("a.png\t1,234\t1\nb.png\t2\t1\n", "line 1: .*decimals or thousands"),
        ("a.png;31\nb.png;1.200\n", "line 2: .*decimals or thousands"),
        ("a.png;31\nb.png;1\xa0200\n", "line 2: .*plain number"),
        ("a.png;(3.75)\nb.png;12%\n", "line 1: .*plain number"),
        ("a.png;1.234;1\nb.png;0,5;1\n", "line 2: '0,5' has a comma"),
        ("9,cat\n1,dog\n2,cow\n", "line 1: there is no image called '9'"),
        ("lost,cat\na,cat\nb,dog\n", "line 1: there is no image called 'lost'"),
        ("lost,7,8\na.png,1,2\nb.png,3,4\n", "line 1: there is no image called 'lost'"),
        ("path,label\nlost,cow\na,cat\nb,dog\n", "line 2: there is no image called 'lost'"),
        ("a,cat\ntwin,dog\n", "line 2: .*'twin.jpg', 'twin.png'"),
        ("photo,image,label\na.png,b.png,cat\n", "line 1: .*path_column="),
        ('a.png,"cat\nb.png,dog\n', "line 1: .*quotation marks"),
        ("x.png,cat\n", "none of the first images.*root="),
        ("path,id,camera\na.png,7,1\nb.png,7,2\n", "line 1: .*'id' may not belong"),
        ("a.png\nb.png\n", "no labels"),
        ("\n", "is empty"),
        ("path,x,y\na.png,1,\nb.png,,2\n", "line 2: column 'y' has no value.*missing="),
        ("a.png,1,\nb.png,,2\nc.png,1,\n", "line 1: column 2 has no value.*missing="),
        ("a.png tabby cat\nb.png sled dog\n", "line 1: .*class names"),
        ("a.png cat\nb.png dog c.png cow\nc.png cat\n", "line 2: it has 4 values"),
        ("path kind split\na.png cat train\nb.png dog\n", "'kind', 'split'"),
        ('{"path": "a.png", "label": 1}\n{"path": "b.png", "la', "line 2: .*JSON Lines"),
        ('[{"path": "a.png", "label": 1}]', "line 1: .*JSON Lines"),
        ('{\n "images": []\n}', "line 1: .*JSON Lines"),
        ('{"path": "a.png", "label": ["x"]}', "line 1: .*several values.*tags="),
        ("path,label\na.png,cats\0\nb.png,dog\nc.png,cow\n", "line 2: .*not text"),
        (b"PAR1\x15....", "not a readable Parquet"),
        (b"\x1f\x8b\x08....", "damaged"),
        ("a.png,ねこ、\n".encode("shift_jis"), "line 1: .*encoding="),
        pytest.param(
            "path,x,y\n" + "a.png,1,\n" * 250 + "b.png,1,3\n", "line 252: column 'y'", id="late"
        ),
        (b"PK\x03\x04....", "workbook"),
        ("a.png,é\n".encode() + "b.png,é\n".encode("cp1252"), "line 2: .*UTF-8"),
        pytest.param("a.png,cat\n" + "x" * 2 * MAX_LINE, "line 2: .*1,000,000", id="long line"),
    ],
)
def test_doubt_is_an_error_with_the_file_and_the_line(root, content, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message) as caught:
        table(root, content)
    assert "t.csv" in str(caught.value)


def test_chosen_columns(root):
    content = "Mask,File Name,kind,x,ok\nb.png,a.png,cat,1,True\nc.png,b.png,dog,2,false\n"
    assert labels(table(root, content, label_columns="Kind")) == ["cat", "dog"]
    assert labels(table(root, content, label_columns=["ok", 3])) == [[1, 1], [0, 2]]
    masks = table(root, content, path_column="mask", label_columns=["x"])
    assert (list(masks.files.paths), masks.targets) == (["b.png", "c.png"], [1, 2])
    with pytest.raises(ValueError, match=r"'kind', 'x', 'ok', and 'colour' .* not among"):
        table(root, content, label_columns="colour")


def test_a_leading_slash_means_the_root_where_nothing_else_exists(root):
    assert list(table(root, "/a.png 1\n/sub dir/b.jpg 0\n").files.paths) == ["a.png", FILES[3]]
    assert list(table(root, f"{root}/a.png 1\n").files.paths) == [f"{root}/a.png"]


def test_a_header_may_lack_the_path_column_wherever_that_is(root):
    dataset = table(root, "x y\n1 0 a.png\n1 1 b.png\n")
    assert (dataset.label_columns, labels(dataset)) == (["x", "y"], [[1, 0], [1, 1]])


def test_class_numbers(root):
    assert table(root, "a.png,x,cat\n", label_columns=np.int64(2)).classes == ["cat"]
    assert table(root, "a.png,10\nb.png,9\n", classes=[9, 10]).targets == [1, 0]
    with pytest.raises(ValueError, match="not in classes=: 'cow'"):
        table(root, "a.png,cow\n", classes=["cat"])


@given(
    st.lists(st.integers(-2, 300), min_size=1, max_size=6), st.sampled_from(["{}", "{}.0", "{:04}"])
)
def test_whole_numbers_come_as_written(root, numbers, form):
    dataset = table(root, "".join(f"a.png,{form.format(number)}\n" for number in numbers))
    assert dataset.targets == numbers
    assert all(int(dataset.classes[number]) == number for number in numbers if number >= 0)


def test_fractions_come_as_floats_and_huge_numbers_without_names(root):
    assert table(root, "a.png;0,1\nb.png;2\nc.png;NA\n", missing=-1).targets == [0.1, 2, -1]
    people = table(root, "a.png,123456789012\n")
    assert (people[0][1], hasattr(people, "classes")) == (123456789012, False)


@pytest.mark.parametrize("start", ["C:\\old\\data\\", "/mnt/old/", "\\\\server\\share\\"])
def test_another_machines_paths_are_settled_by_root(root, start):
    content = f"{start}sub dir/b.jpg,1\n{start}a.png,0\n"
    assert list(table(root, content, root=root).files.paths) == ["sub dir/b.jpg", "a.png"]
    with pytest.raises(FileNotFoundError, match=r"another machine's.*root="):
        table(root, content)
    with pytest.raises(ValueError, match=r"line 3: '/else/where/far/off/a.png' does not exist"):
        table(root, f"{content}/else/where/far/off/a.png,1\n", root=root)


@pytest.mark.parametrize("tags", [None, "|"])
def test_a_table_is_numbered_as_the_training_one_beside_it(root, tags):
    (root / "train_labels.csv").write_text("a,ant\nb,bee\nc,cat\n")
    (root / "val_labels.csv").write_text("a,bee\nb,cat\n")
    with pytest.raises(ValueError, match=r"'bee' is 0 in \S+ but 1 in \S+train_labels.*classes="):
        ImageTable(root / "val_labels.csv", tags=tags)
    assert len(ImageTable(root / "val_labels.csv", tags=tags, classes=["ant", "bee", "cat"])) == 2


@pytest.mark.parametrize("content", ["a,cat\nb,dog\n", "a,5,6\nb,7,8\n"])
def test_items_and_columns_agree(root, content):
    dataset = table(root, content, transform=np.array)
    images, expected = default_collate([dataset[1], dataset[0]])
    assert np.array_equal(images[0], pixels_of("b.png"))
    torch.testing.assert_close(dataset.columns(np.array([1, 0])), [expected])


def test_accents_match_however_they_are_stored(tmp_path):
    write_images(tmp_path, [unicodedata.normalize("NFD", "été/café.png")])
    assert table(tmp_path, "été/café.png,cat\n")[0][0].size == (12, 10)


def test_real_tables(corpus, tmp_path):
    folder = corpus / "labels"
    nette, cifar = (
        list(csv.DictReader((folder / name).read_text().splitlines()))
        for name in ("noisy_imagenette.csv", "cifar10_trainLabels.csv")
    )
    touch(tmp_path, [nette[0]["path"], "000001.jpg", *(f"{row['id']}.png" for row in cifar)])
    with pytest.raises(ValueError, match=r"'noisy_labels_0'.*'is_valid'"):
        ImageTable(folder / "noisy_imagenette.csv", tmp_path)
    noisy = ImageTable(folder / "noisy_imagenette.csv", tmp_path, label_columns="noisy_labels_50")
    assert labels(noisy) == [row["noisy_labels_50"] for row in nette]
    by_id = ImageTable(folder / "cifar10_trainLabels.csv", tmp_path)
    assert labels(by_id) == [row["label"] for row in cifar]
    celeba = ImageTable(folder / "list_attr_celeba.txt", tmp_path)
    expected = np.loadtxt(folder / "list_attr_celeba.txt", skiprows=2, usecols=range(1, 41))
    assert (labels(celeba), celeba.label_columns[-1]) == (expected.tolist(), "Young")
    spaces, commas = (
        ImageTable(folder / f"list_eval_partition.{ending}", tmp_path) for ending in ("txt", "csv")
    )
    assert (spaces.fingerprint, spaces.targets) == (commas.fingerprint, commas.targets)
