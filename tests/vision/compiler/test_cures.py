"""`explain()` names the step that is in the way, and gives advice that fits it."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision.transforms import v2

from hvd_data import ImageList, Loader
from hvd_data.transforms import compile
from hvd_data.vision.compiler.deferred.picture import IS_POSSIBLE
from tests.native.pictures import picture
from tests.native.support import augmenting, needs_core  # noqa: F401


def blur(image):
    return image


class Holder(SimpleNamespace):
    def __call__(self, image):
        return image


class Own(SimpleNamespace):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return index


def test_the_part_inside_a_choice_is_to_blame_and_not_the_choice():
    inner = v1.RandomChoice([v1.Grayscale(3), v1.Compose([v1.CenterCrop(9), blur])])
    text = compile(
        augmenting(v1.RandomApply([v1.ColorJitter(0.4)]), v1.RandomApply([inner]))
    ).explain()
    assert "RandomApply, ToTensor; Python runs RandomApply(RandomChoice)." in text
    assert f"with {__name__}.blur inside." in text


def test_a_wrapper_of_pipelines_is_not_to_be_removed():
    one = compile(Holder(transforms=augmenting())).explain()
    two = compile(Holder(weak=augmenting(), strong=augmenting())).explain()
    assert "If it only calls its .transforms, pass that" in one
    assert "only calls" not in two
    assert all("MultiView" in text and "Remove" not in text for text in (one, two))


@pytest.mark.parametrize("step", [v2.SanitizeBoundingBoxes(), v2.ConvertBoundingBoxFormat("XYXY")])
def test_a_step_for_boxes_is_not_to_be_removed(step):
    assert "Remove" not in compile(v2.Compose([v2.Resize(9), step])).explain()


def test_a_class_is_named_with_its_module_and_a_compose_is_never_removed():
    class Compose(v1.Compose):
        pass

    text = compile(Compose(augmenting().transforms)).explain()
    assert f"{__name__}.Compose is not recognised" in text
    assert "use torchvision's Compose" in text
    assert "torchvision's Compose" not in compile(Compose([blur])).explain()


def test_a_pipeline_for_tensors_is_recognised_as_one():
    steps = [v2.RandomResizedCrop(9), v2.ToDtype(torch.float32, scale=True), v2.Normalize([1], [2])]
    text = compile(v2.Compose(steps), strict=True).explain()
    assert text.endswith("runs RandomResizedCrop, ToDtype, Normalize.")


def slow(image):
    sum(range(500_000))
    return image


class Pictures(SimpleNamespace):
    reads = 0

    def __len__(self):
        return 4

    def __getitem__(self, index):
        self.reads += 1
        return self.transform(Image.open(self.path).convert(self.mode).resize((70, 70)))


@pytest.mark.skipif(not IS_POSSIBLE, reason="deferring needs Pillow 11")
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_it_says_what_is_native_and_what_the_rest_costs(tmp_path, mode):
    picture(150, 120).save(path := tmp_path / "a.jpg")
    dataset = Pictures(path=path, mode=mode, transform=augmenting(slow))
    text = Loader(dataset, 2).explain()
    assert text.startswith("General path with a native head")
    assert "runs decoding, Pillow's resize, RandomResizedCrop" in text
    assert int(re.search(rf"(\d+)% in {re.escape(__name__)}.slow", text)[1]) > 50
    assert "RGB" not in text
    assert dataset.reads == 0


def test_text_gets_no_word_on_images():
    dataset = pytest.importorskip("datasets").Dataset.from_dict({"text": ["a", "b"]})
    assert Loader(dataset, 2).explain().endswith("of its own.")


def test_albumentations_is_pointed_to_image_list_only_until_it_is_in_one(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    transform = pytest.importorskip("albumentations").Compose([])
    assert "ImageList" in Loader(Own(transform=transform), 2).explain()
    listed = ImageList(np.zeros((2, 8, 8, 3), np.uint8), None, transform)
    assert "ImageList" not in Loader(listed, 2).explain()
