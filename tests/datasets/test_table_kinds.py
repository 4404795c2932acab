"""Label tables in other formats and encodings, and labels other than a class or a full vector."""

import gzip
import math
import pickle
import sys
import warnings

import numpy as np
import openpyxl
import pandas as pd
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

    assert labels(read({"kind": ["NA", "007", "bête", "NA"]})) == ["NA", "007", "bête", "NA"]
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
    with pytest.warns(UserWarning, match="'Labels', 'Notes'.*only the first"):
        ImageTable(root / "book.xlsx")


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
    assert labels(table(root, text.encode(encoding))) == expected


def test_another_encoding_is_named(root):
    content = "a.png,кот\nb.png,пёс\n".encode("cp1251")
    assert labels(table(root, content, encoding="cp1251")) == ["кот", "пёс"]
    with pytest.raises(ValueError, match=r"line 1: .*not text in utf-8"):
        table(root, content, encoding="utf-8")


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
    ("content", "warning", "cure"),
    [
        ("a 0\nb 2\nc 3\n", r"2 becomes 1.*classes=range\(4\)", {"classes": range(4)}),
        ("a 1\nb 2\n", "1 becomes 0", {"classes": [1, 2]}),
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
def test_a_likely_misreading_gets_a_warning_whose_cure_works(root, content, warning, cure):
    with pytest.warns(UserWarning, match=warning) as heard:
        table(root, content)
    assert [item.filename for item in heard] == [table.__code__.co_filename]
    table(root, content, **cure)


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
def test_ordinary_labels_get_no_warning(root, content):
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always", UserWarning)
        table(root, content)
    assert not heard


def test_uneven_words_without_a_header_are_names_with_a_warning(root):
    with pytest.warns(UserWarning, match="one class's name"):
        assert labels(table(root, "a tabby cat\nb sled dog\nc cow\n"))[1] == "sled dog"
    with pytest.warns(UserWarning, match="one class's name"):
        assert table(root, "a sled dog\n" * 300 + "b cow\n" * 50).classes == ["cow", "sled dog"]


def test_a_hash_sign_may_start_the_header_or_a_files_name(root):
    assert table(root, "#note\n#path,kind\na,x\nb,y\n").label_columns == ["kind"]
    assert table(root, "snap,kind\n#note\na,x\nb,y\n").label_columns == ["kind"]
    assert len(table(root, "#1.png,x\na.png,y\n#2.png,y\nb.png,x\n")) == 4
    assert len(table(root, "#1.png,x\n#2.png,y\n#lost.png,y\n")) == 3


@pytest.mark.parametrize(
    "options", [{"tags": ""}, {"tags": True}, {"missing": "0"}, {"missing": 0}, {"encoding": "zip"}]
)
def test_bad_keywords_are_named(root, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}="):
        table(root, "a,cat\nb,dog\n", **options)
