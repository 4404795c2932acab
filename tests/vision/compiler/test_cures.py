"""`explain()` names the step that is in the way, and gives advice that fits it."""

from types import SimpleNamespace

import pytest
from torchvision import transforms as v1
from torchvision.transforms import v2

from hvd_data import Loader
from hvd_data.transforms import compile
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
    assert "with blur inside. Remove blur," in text


def test_a_wrapper_of_pipelines_is_not_to_be_removed():
    one = compile(Holder(transforms=augmenting())).explain()
    two = compile(Holder(weak=augmenting(), strong=augmenting())).explain()
    assert "If it only calls its .transforms, pass that" in one
    assert "only calls" not in two
    assert all("MultiView" in text and "Remove" not in text for text in (one, two))


@pytest.mark.parametrize("step", [v2.SanitizeBoundingBoxes(), v2.ConvertBoundingBoxFormat("XYXY")])
def test_a_step_for_boxes_is_not_to_be_removed(step):
    assert "Remove" not in compile(v2.Compose([v2.Resize(9), step])).explain()


def test_a_compiled_transform_that_stays_in_python_is_not_called_native():
    text = Loader(Own(transform=compile(blur)), 2).explain()
    assert "runs decoding; Python runs blur." in text


def test_a_dataset_with_a_list_of_views_is_pointed_to_multi_view():
    assert "MultiView" in Loader(Own(views=[augmenting()] * 2), 2).explain()


def test_compile_is_not_offered_for_albumentations(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    transform = pytest.importorskip("albumentations").Compose([])
    assert "compile" not in Loader(Own(transform=transform), 2).explain()


def test_hugging_face_is_told_not_to_decode():
    dataset = pytest.importorskip("datasets").Dataset.from_dict({"label": [0, 1]})
    assert "Image(decode=False)" in Loader(dataset, 2).explain()
