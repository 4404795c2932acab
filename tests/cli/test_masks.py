"""Folders of images and masks, in each command."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from hvd_data.cli.preview.pictures import with_overlay
from tests.cli.trees import refusal, run_json, write_images
from tests.native.pictures import exif_of


def write_masks(root, *names, size=(24, 20)):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        numbers = np.zeros(size[::-1], np.uint8)
        numbers[:, size[0] // 2 :] = 3
        Image.fromarray(numbers).save(root / name)
    return root


def segmented(root, images="images", masks="masks"):
    write_images(root, *(f"{images}/{number}.jpg" for number in range(4)))
    return write_masks(root, *(f"{masks}/{number}.png" for number in range(4)))


@pytest.mark.parametrize(
    "folders",
    [
        ("images", "masks"),
        ("Images", "Labels"),
        ("train/img", "train/mask"),
        ("images/training", "annotations/training"),
        ("JPEGImages", "SegmentationClass"),
    ],
)
def test_check_takes_them_for_no_classes_and_equal_masks_for_no_duplicates(
    tmp_path, capsys, folders
):
    status, result = run_json(capsys, "check", segmented(tmp_path, *folders))
    (split,) = result["splits"]
    assert (status, split["layout"], split["classes"], split["images"]) == (0, "masks", {}, 8)
    assert not any(result[key] for key in ("warnings", "duplicates", "faults"))


def test_other_folders_are_named_by_a_flag(tmp_path, capsys):
    segmented(tmp_path, "a", "b")
    assert run_json(capsys, "check", tmp_path)[1]["splits"][0]["layout"] == "classes"
    _, result = run_json(capsys, "check", tmp_path, "--masks", "a", "b")
    assert result["splits"][0]["layout"] == "masks"
    assert "not both" in refusal(capsys, "check", tmp_path, "--masks", "a", "b", "--pair", "a", "b")


def test_folders_that_share_no_name_are_no_classes(tmp_path, capsys):
    write_masks(write_images(tmp_path, "images/1.jpg"), "masks/1_mask.png")
    _, result = run_json(capsys, "check", tmp_path)
    assert result["splits"][0]["layout"] == "classes"
    assert "images and their masks" in result["faults"][0]


def test_check_finds_what_a_job_would_refuse_and_no_more(tmp_path, capsys):
    write_masks(segmented(tmp_path), "masks/0.png", size=(5, 5))
    write_images(tmp_path, "masks/1.png")
    Image.new("RGB", (24, 20)).save(tmp_path / "images/2.jpg", exif=exif_of(6))
    status, result = run_json(capsys, "check", tmp_path)
    (fault,), (unreadable,) = result["faults"], result["unreadable"]
    assert status == 1
    assert "0.png is 5 x 5" in fault
    assert "not class numbers" in unreadable["reason"]


@pytest.mark.parametrize(
    ("folders", "status"), [(("images", "masks"), 1), (("JPEGImages", "SegmentationClass"), 0)]
)
def test_only_pascal_voc_may_lack_a_mask(tmp_path, capsys, folders, status):
    write_images(segmented(tmp_path, *folders), f"{folders[0]}/lone.jpg")
    found, result = run_json(capsys, "check", tmp_path)
    assert found == status
    assert "lone.jpg" in result["faults" if status else "warnings"][0]


@pytest.mark.parametrize("packed", [False, True])
def test_preview_names_each_masks_classes(tmp_path, capsys, monkeypatch, packed):
    monkeypatch.chdir(tmp_path)
    path = segmented(tmp_path / "data").name
    path = shutil.make_archive("data", "zip", path) if packed else path
    flags = ["--out", "sheet.png", "--ranks", 1, "--batch-size", 4]
    status, result = run_json(capsys, "preview", path, *flags)
    assert status == 0
    assert '"0, 3"' in str(result).replace("'", '"')


def test_the_overlay_colours_each_class_and_leaves_the_background():
    mask = torch.tensor([0, 1, 2, 255]).repeat_interleave(36).expand(144, -1)
    plain, covered = with_overlay(torch.full((3, 144, 144), 90, dtype=torch.uint8), mask, None)
    assert plain.getcolors() == [(144 * 144, (90, 90, 90))]
    assert [count for count, _ in covered.getcolors()] == [144 * 36] * 4
    assert covered.getpixel((35, 0)) == (90, 90, 90)


def test_bench_races_them(tmp_path, capsys):
    flags = ["--seconds", 1, "--workers", 1, "--batch-size", 2, "--size", 16]
    status, result = run_json(capsys, "bench", segmented(tmp_path), *flags)
    assert (status, result["layout"]) == (0, "masks")
    assert result["stock"]["rate"] > 0


def test_a_missing_mask_hides_no_other_fault(tmp_path, capsys):
    write_masks(segmented(tmp_path), "masks/0.png", size=(5, 5))
    (tmp_path / "masks/1.png").rename(tmp_path / "masks/9.png")
    _, result = run_json(capsys, "check", tmp_path)
    lone, unequal = result["faults"]
    assert all(name in lone for name in ("1.jpg", "9.png"))
    assert "0.png is 5 x 5" in unequal
    assert not result["duplicates"]


def test_jpeg_masks_are_named(tmp_path, capsys):
    write_masks(write_images(tmp_path, "images/0.jpg"), "masks/0.jpg")
    (unreadable,) = run_json(capsys, "check", tmp_path)[1]["unreadable"]
    assert "saved as JPEG" in unreadable["reason"]
    assert run_json(capsys, "check", tmp_path, "--mask-colours", "black", "white")[0] == 0


def test_masks_that_disagree_or_may_be_turned_are_named(tmp_path, capsys):
    Image.new("L", (24, 20), 255).save(segmented(tmp_path) / "masks/0.png")
    Image.new("1", (24, 20), 1).save(tmp_path / "masks/1.png")
    Image.new("RGB", (24, 20)).save(tmp_path / "images/2.jpg", exif=exif_of(3))
    kind, turn = run_json(capsys, "check", tmp_path)[1]["unreadable"]
    assert "(1 bit) but 255" in kind["reason"]
    assert "--untagged" in turn["reason"]
