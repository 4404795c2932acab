"""Label tables in other formats and encodings, and labels other than a class or a full vector."""

import gzip
import io
import math
import pickle
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision import transforms

from hvd_data import ImageTable, Loader
from tests.datasets.making import write_images
from tests.datasets.test_table import labels, table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

NAMES = ["a.png", "b.png", "c.png", "d.png"]
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path),
    "gzip": lambda frame, path: frame.to_csv(path, sep="\t", compression="gzip"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "jsonl.gz": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, compression="gzip"
    ),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, engine="openpyxl"),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("images"), [*NAMES, "#1.png", "#2.png"])


@pytest.mark.parametrize("format", WRITERS)
def test_every_format_that_pandas_writes(root, format):
    def read(columns, **options):
        WRITERS[format](pd.DataFrame({"file": NAMES, **columns}, [7, 2, 5, 3]), root / "labels")
        dataset = ImageTable(root / "labels", **options)
        assert list(dataset.files.paths) == NAMES
        return dataset

    assert labels(read({"kind": ["no", "007", "bête", "no"]})) == ["no", "007", "bête", "no"]
    assert read({"label": [1.0, 0.0, 2.0, 0.0]}).targets == [1, 0, 2, 0]
    gaps = {"x": [0.5, None, 2, None], "y": [None, None, None, 1]}
    assert labels(read(gaps, missing=-1)) == [[0.5, -1], [-1, -1], [2, -1], [-1, 1]]
    with pytest.raises(ValueError, match=r"line [12]: column 'y' has no value.*missing="):
        read(gaps)
    listed = read({"tags": [["sea", "a, b"], [], ["sea"], ["it's"]]}, tags=" ")
    assert listed.classes == ["a, b", "it's", "sea"]
    assert listed.labels.tolist() == [[1, 0, 1], [0, 0, 0], [0, 0, 1], [0, 1, 0]]


def test_a_workbook_as_people_lay_it_out(root):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Labels")
    for row in [["Survey"], [], [None, "Photo", "Kind"], [None, "a.png", 1], [None, "b", 0]]:
        sheet.append(row)
    book.save(root / "book.xlsx")
    assert ImageTable(root / "book.xlsx").targets == [1, 0]
    book.create_sheet("Notes").append(["more"])
    book.save(root / "book.xlsx")
    assert ImageTable(root / "book.xlsx").targets == [1, 0]
    book.create_sheet("Test").append(["c.png", 5])
    book.save(root / "book.xlsx")
    with pytest.raises(ValueError, match=r"'Labels', 'Notes', 'Test'.*sheet="):
        ImageTable(root / "book.xlsx")
    assert ImageTable(root / "book.xlsx", sheet="Test").targets == [5]


@pytest.mark.parametrize(
    ("size", "message"),
    [(200_000, "131,072"), (3_000_000, "131,072"), (40_000_000, "would unpack")],
)
def test_a_workbook_with_a_huge_cell_is_refused(root, size, message):
    WRITERS["xlsx"](pd.DataFrame({"file": NAMES, "label": list("aabX")}), file := io.BytesIO())
    with zipfile.ZipFile(file) as plain, zipfile.ZipFile(root / "huge", "w", 8) as book:
        for name in plain.namelist():
            book.writestr(name, plain.read(name).replace(b">X<", b">%b<" % (b"x" * size)))
    with pytest.raises(ValueError, match=message):
        ImageTable(root / "huge")


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_parquet_file_that_repeats_a_long_cell_is_refused(root, is_nested):
    cells = pa.DictionaryArray.from_arrays([0] * 20_000, ["x" * 100_000])
    cells = pa.ListArray.from_arrays(range(20_001), cells) if is_nested else cells
    pq.write_table(pa.table({"file": ["a.png"] * 20_000, "label": cells}), root / "huge")
    with pytest.raises(ValueError, match="would unpack to 2,00"):
        ImageTable(root / "huge")


def test_a_parquet_file_whose_strings_share_long_starts_is_refused(root):
    columns = pa.table({"file": ["a.png"] * 400, "label": ["x" * 100_000] * 400})
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    pq.write_table(columns, root / "huge", compression="zstd", **options)
    with pytest.raises(ValueError, match="would unpack"):
        ImageTable(root / "huge")
    pq.write_table(columns.slice(0, 3), root / "small", **options)
    assert ImageTable(root / "small").targets == [0, 0, 0]


@pytest.mark.parametrize(
    ("format", "module"), [("parquet", "pyarrow.parquet"), ("xlsx", "openpyxl")]
)
def test_a_missing_library_is_named_with_its_extra(root, monkeypatch, format, module):
    WRITERS[format](pd.DataFrame({"file": NAMES, "label": 0}), root / "labels")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"hvd_data\[{format}\]"):
        ImageTable(root / "labels")


def test_a_gzipped_table_that_is_cut_loses_no_rows_silently(root):
    with pytest.raises(ValueError, match=r"t\.csv is damaged"):
        table(root, gzip.compress(b"a.png,cat\nb.png,dog\n" * 9999)[:-20])


def test_json_keys_in_any_order_or_absent(root):
    lines = '{"x": 1, "file": "a.png"}\n\n{"file": "b.png", "y": 2, "x": 3}\n'
    vectors = table(root, lines, missing=math.nan).labels
    np.testing.assert_array_equal(vectors, [[1, math.nan], [3, 2]])


WESTERN = "été Müller ±1 µm € œuf ÀÉÎ “x” l’eau ½ – cat".split()  # noqa: RUF001, SIM905
OTHER = "猫 上 кошка 😀 łódź बिल्ली".split()  # noqa: SIM905


@settings(max_examples=100)
@given(
    encoding=st.sampled_from(
        ["cp1252", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
    ),
    plain_rows=st.sampled_from([0] * 12 + [1, 1, 9, 3276, 6553]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    data=st.data(),
)
def test_short_and_long_text_in_each_encoding(root, encoding, plain_rows, ending, data):
    words = st.sampled_from(WESTERN if encoding == "cp1252" else WESTERN + OTHER)
    expected = ["cow"] * plain_rows + data.draw(st.lists(words, min_size=1, max_size=3))
    text = ending.join(f"a.png,{word}" for word in expected)
    assert (
        labels(
            table(root, text.encode(encoding), encoding="cp1252" if encoding == "cp1252" else None)
        )
        == expected
    )


def test_another_encoding_is_named(root):
    content = "a.png,кот\nb.png,пёс\n".encode("cp1251")
    assert labels(table(root, content, encoding="cp1251")) == ["кот", "пёс"]
    with pytest.raises(ValueError, match=r"line 1: .*not text in utf-8.*encoding=.*cp1251"):
        table(root, content)
    assert labels(table(root, "a.png,кот".encode("utf-8-sig"), encoding="cp1251")) == ["кот"]


@pytest.mark.parametrize(
    ("separator", "tags"), [(",", " "), (",", "|"), ("\t", ","), (" ", ","), (" ", " "), (",", ",")]
)
@pytest.mark.parametrize("header", [False, True])
def test_tags(root, separator, tags, header):
    cells = ["sun", "sun road", "road lake sun", "lake lake"]
    rows = [["image", "tags"]] * header
    rows += [[name, cell.replace(" ", tags)] for name, cell in zip(NAMES, cells, strict=True)]
    dataset = table(root, "\n".join(map(separator.join, rows)), tags=tags)
    assert dataset.class_to_idx == {"lake": 0, "road": 1, "sun": 2}
    assert dataset.labels.tolist() == [[0, 0, 1], [0, 1, 1], [1, 1, 1], [1, 0, 0]]


@pytest.mark.parametrize("fast", [False, True])
def test_tags_over_given_classes_reach_the_batch(root, fast):
    options = {"tags": " ", "classes": range(4), "transform": transforms.ToTensor()}
    dataset = pickle.loads(pickle.dumps(table(root, "a,3 1\nb,\nc,\nd,\n", **options)))
    _, vectors = next(iter(Loader(dataset, 2, mode="val", fast=fast, num_workers=int(fast))))
    torch.testing.assert_close(vectors, torch.tensor([[0.0, 1, 0, 1], [0, 0, 0, 0]]))
    with pytest.raises(ValueError, match="not in classes=: '4'"):
        table(root, "a,3 4\n", **options)


def test_a_column_that_is_blank_for_long_stays_in_the_vector(root):
    content = "path,x,y,\n" + "a.png,1,,\n" * 250 + "b.png,,3,\n"
    assert table(root, content, missing=0).labels[[0, -1]].tolist() == [[1, 0], [0, 3]]


@pytest.mark.parametrize(
    ("content", "message", "cure"),
    [
        ("a,cat\nb,NA\n", "line 2: .*'NA'.*missing=", {"missing": -1}),
        ("a,EU\nb,NA\n", "line 2: .*'NA'.*classes=", {"classes": ["EU", "NA"]}),
        ("a,1\n" * 30 + "b,1O\n", "line 31: .*'1O' among numbers", {"classes": ["1", "1O"]}),
        ("a,sled dog\nb,Sled  dog\n", "spell them alike", {"classes": ["sled dog", "Sled  dog"]}),
        (
            "file,caption\na,hi\nb,ho\nc,ha\n",
            "free text.*ImageList",
            {"classes": ["hi", "ho", "ha"]},
        ),
        ("a,0,10,20\nb,1,30,40\n", "not plainly one vector", {"label_columns": [2, 3]}),
        ("a,sun\nb,sun road\nc,road\n", "tags=' '", {"tags": " "}),
        ("a,Mass|Edema\nb,No Finding\nc,Mass\n", r"tags='\|'", {"tags": "|"}),
        ("id,tags\na,haze primary\nb,clear primary water\n", "tags=' '", {"tags": " "}),
        ("Id,Target\na,2 0\nb,1\n", "tags=' '", {"tags": " "}),
        ("a,\"['x', 'y']\"\nb,['z']\n", "tags=','", {"tags": ","}),
        ("path,label,fold\na,0,1\nb,1,0\n", "'label', 'fold' may not", {"label_columns": 1}),
        ("Width,Height,ClassId,Path\n9,8,0,a.png\n", "'Width'.* may not", {"label_columns": 2}),
        ("path,Age,Mass,Edema\na,68,0,1\nb,41,1,-1\n", "'Age' may not", {"label_columns": [2, 3]}),
    ],
)
def test_a_likely_misreading_is_refused_with_a_cure_that_works(root, content, message, cure):
    with pytest.raises(ValueError, match=message):
        table(root, content)
    assert len(table(root, content, **cure)) >= content.count("\n") - 1


@pytest.mark.parametrize(
    "content",
    [
        "a,tabby cat\nb,cat\nc,sled dog\nd,dog\n",
        'a,"tench, Tinca tinca"\nb,"goldfish, Carassius auratus"\n',
        "path,x,y\na,69,109\nb,70,111\n",
        "path,cat,dog,cow\na,1,0,0\nb,0,1,0\n",
        "a,1\nb,0\n",
    ],
)
def test_ordinary_labels_are_not_refused(root, content):
    assert len(table(root, content)) == content.count("\n") - content.startswith("path")


def test_numbers_as_tags_keep_their_places(root):
    assert table(root, "a,3 1\nb,03\n", tags=" ").labels.tolist() == [[0, 1, 0, 1], [0, 0, 0, 1]]


def test_a_hash_sign_may_start_the_header_or_a_files_name(root):
    assert table(root, "#note\n#path,kind\na,x\nb,y\n").label_columns == ["kind"]
    assert table(root, "snap,kind\n#note\na,x\nb,y\n").label_columns == ["kind"]
    assert len(table(root, "#1.png,x\na.png,y\n#2.png,y\nb.png,x\n")) == 4
    assert len(table(root, "#1.png,x\n#2.png,y\n#lost.png,y\n")) == 3


@pytest.mark.parametrize(
    "options", [{"tags": ""}, {"tags": True}, {"missing": "0"}, {"sheet": 1}, {"encoding": "zip"}]
)
def test_bad_keywords_are_named(root, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}="):
        table(root, "a,cat\nb,dog\n", **options)
