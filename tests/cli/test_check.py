import os
import shutil

from PIL import Image

from hvd_data.cli.main import main
from tests.cli.trees import run_json, write_images
from tests.storage.making import picture, write_tar


def names(root, groups):
    return [[os.path.relpath(file["path"], root) for file in group] for group in groups]


def test_a_sound_folder_is_described(tmp_path, capsys):
    write_images(tmp_path, *(f"cat/{number}.jpg" for number in range(70)))
    write_images(tmp_path, "dog/0.png", size=(5, 9))
    Image.new("L", (5, 9)).save(tmp_path / "dog/grey.png")
    status, result = run_json(capsys, "check", tmp_path)
    assert (status, result["ok"]) == (0, True)
    assert result["splits"][0]["classes"] == {"cat": 70, "dog": 2}
    assert [tuple(size.values()) for size in result["sizes"]] == [(24, 20, 70), (5, 9, 2)]
    modes = [tuple(mode.values()) for mode in result["modes"]]
    assert modes == [("JPEG", "RGB", 70), ("PNG", "RGB", 1), ("PNG", "L", 1)]
    assert not any(result[key] for key in ("unreadable", "faults", "duplicates", "leaks"))


def test_every_unreadable_file_is_named_as_plain_text(tmp_path, capsys):
    write_images(tmp_path, "good.jpg", "cut.jpg", size=(200, 200))
    os.truncate(tmp_path / "cut.jpg", 3000)
    (tmp_path / "[red]empty\x1b.png").touch()
    (tmp_path / "gone.png").symlink_to("nowhere.png")
    assert main(["check", str(tmp_path)]) == 1
    out = capsys.readouterr().out
    assert "cut.jpg: image file is truncated" in out
    assert r"[red]empty\x1b.png: the file is empty" in out
    assert "gone.png: No such file" in out
    assert out.endswith("4 images: 3 unreadable, 0 duplicated.\n")


def test_duplicates_leaks_and_differing_classes(tmp_path, capsys):
    write_images(tmp_path, "train/a/1.png", "train/a/2.png", "train/b/3.png", "val/c/4.png")
    shutil.copy(tmp_path / "train/a/1.png", tmp_path / "train/b/copy.png")
    (tmp_path / "val/b").mkdir()
    with Image.open(tmp_path / "train/b/3.png") as image:
        image.save(tmp_path / "val/b/converted.bmp")
    status, result = run_json(capsys, "check", tmp_path, "--workers", 1)
    assert status == 1
    assert "'b' is 0 in" in result["faults"][0]
    assert names(tmp_path, result["duplicates"]) == [["train/a/1.png", "train/b/copy.png"]]
    assert names(tmp_path, result["leaks"]) == [["train/b/3.png", "val/b/converted.bmp"]]
    assert result["class_differences"] == [
        {"split": "val", "compared_with": "train", "missing": ["a"], "extra": ["c"]}
    ]
    main(["check", str(tmp_path)])
    out = capsys.readouterr().out
    assert "copy.png (in different classes)\n" in out
    assert "val lacks 'a'" in out
    assert out.endswith("1 fault, 1 duplicated, 1 leaked between splits.\n")


def test_what_image_folder_would_refuse_comes_at_once(tmp_path, capsys):
    write_images(tmp_path, "a/1.png", "loose.png")
    (tmp_path / "b").mkdir()
    (tmp_path / "c").symlink_to("unmounted")
    status, result = run_json(capsys, "check", tmp_path)
    assert (status, result["splits"][0]["classes"]) == (1, {"a": 1, "b": 0})
    link, loose, empty = result["faults"]
    assert "link to unmounted" in link
    assert "'loose.png'" in loose
    assert "without images: 'b'" in empty


def test_many_classes_are_shown_by_their_extremes(tmp_path, capsys):
    write_images(tmp_path, *(f"c{number:02}/1.png" for number in range(30)), "c17/2.png")
    main(["check", str(tmp_path)])
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert lines[lines.index(["Class", "Images"]) + 1] == ["c17", "2"]
    assert ["(20", "more)"] in lines


def test_pairs_that_differ_in_size_or_lack_a_partner(tmp_path, capsys):
    write_images(tmp_path, "blur/1.png", "blur/2.png", "sharp/1.png")
    write_images(tmp_path, "sharp/2.png", size=(8, 8))
    status, result = run_json(capsys, "check", tmp_path)
    (fault,) = result["faults"]
    assert status == 1
    assert "blur/2.png is 24 x 20 and" in fault
    assert "sharp/2.png is 8 x 8" in fault

    write_images(tmp_path, "blur/3.png")
    status, result = run_json(capsys, "check", tmp_path)
    assert (status, result["splits"][0]["images"]) == (1, 4)
    assert "blur/3.png" in result["faults"][0]


def test_a_table_with_a_missing_image(tmp_path, capsys):
    write_images(tmp_path, "images/a.png", "images/b.png")
    table = tmp_path / "labels.csv"
    table.write_text("file;kind;hat;tie\na.png;cat;1;-1\nb.png;dog;1;1\nc.png;dog;-1;-1\n")
    words = ["check", table, "--root", tmp_path / "images", "--label-columns"]
    status, result = run_json(capsys, *words, 1)
    assert (status, result["splits"][0]["classes"]) == (1, {"cat": 1, "dog": 2})
    assert names(tmp_path, [result["unreadable"]]) == [["images/c.png"]]
    _, result = run_json(capsys, *words, "hat", "tie")
    assert result["splits"][0]["classes"] == {"hat": 2, "tie": 1}


def test_real_formats(corpus, capsys):
    status, result = run_json(capsys, "check", corpus / "formats", "--bits", 16)
    assert status == 1
    assert names(corpus, [result["unreadable"]]) == [["formats/jpeg/testorig12.jpg"]]


def test_images_beside_the_pairs_are_not_passed_over_silently(tmp_path, capsys):
    write_images(tmp_path, "train_blur/1.png", "train_sharp/1.png", "val_blur/1.png")
    _, result = run_json(capsys, "check", tmp_path)
    (warning,) = result["warnings"]
    assert "not checked: 'val_blur/1.png'" in warning


def test_camera_sized_pictures_are_told_of_reduce_to(tmp_path, capsys):
    Image.new("RGB", (1500, 1024)).save(tmp_path / "large.jpg")
    assert "reduce_to=512" in run_json(capsys, "check", tmp_path)[1]["warnings"][0]
    Image.new("RGB", (1500, 1023)).save(tmp_path / "large.jpg")
    assert run_json(capsys, "check", tmp_path)[1]["warnings"] == []


def test_each_split_of_shards_is_checked_for_gaps(tmp_path, capsys):
    for number, name in enumerate(["train-000", "train-001", "train-003", "val-000"]):
        write_tar(tmp_path / f"{name}.tar", [("0.png", picture(number)), ("0.cls", b"1")])
    status, result = run_json(capsys, "check", tmp_path)
    (fault,) = result["faults"]
    assert (status, len(result["splits"])) == (1, 2)
    assert "train-002.tar is missing" in fault
