"""`compile` gives what the transform gives, and leaves the generators as it would."""

import pickle
import threading

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile, ImageOps
from timm.data import create_transform
from torch.utils.data import DataLoader
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

from hvd_data import ImageFolder, Loader
from hvd_data.native import core
from hvd_data.native.generators import GeneratorStates
from hvd_data.transforms import MultiView, compile
from hvd_data.vision.compiler.deferred.picture import IS_POSSIBLE
from tests.native.pictures import encoded, exif_of, picture
from tests.native.support import (  # noqa: F401
    augmenting,
    difference,
    make_folder,
    needs_core,
    seed_all,
)
from tests.vision.compiler.oracle import generator_states

pytestmark = pytest.mark.filterwarnings("ignore:.*passing through")


def noisy(image):
    return image.rotate(np.random.randint(90) + torch.randn(()).item())


def scribbled(image):
    image.paste((255, 0, 0), (0, 0, 150, 60))  # in place, so later views see it
    return image.copy()


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = list(ours.values()), list(theirs.values())
    if isinstance(ours, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(ours, Image.Image) or getattr(ours, "ndim", 0) == 3:
        is_float = getattr(ours, "dtype", None) is torch.float32
        assert difference(ours, theirs) <= (0.03 if is_float else 2)
    else:
        assert np.array_equal(ours, theirs)
        assert getattr(ours, "canvas_size", None) == getattr(theirs, "canvas_size", None)


def check(transform, our_inputs, their_inputs, fast=None, calls=6):
    """Calls in a row, so that each starts from where the last left the generators."""
    fast = fast or compile(transform)
    seed_all(5)
    ours = [fast(*our_inputs) for _ in range(calls)]
    states = generator_states()
    seed_all(5)
    assert_same(ours, [transform(*their_inputs) for _ in range(calls)])
    assert generator_states() == states


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("compile") / "a.jpg"
    picture(150, 110).save(path, exif=exif_of(6))
    return path


@pytest.mark.parametrize(
    "transform",
    [
        augmenting(),
        v1.RandomResizedCrop(30),
        v2.Compose([v2.ToImage(), v2.RandomCrop(99), v2.RandAugment()]),
        v1.Compose([v1.RandomResizedCrop(64), noisy, v1.ColorJitter(0.4), v1.ToTensor()]),
        v1.Compose([noisy, v1.Grayscale(), v1.Resize(20)]),
        v1.Compose([v1.FiveCrop(20), lambda crops: crops[1], v1.ToTensor()]),
        create_transform(96, is_training=True, auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.5),
        MultiView(augmenting(), augmenting(size=9)),
        MultiView(augmenting(noisy), augmenting()),
        v1.Compose([v1.Resize(50), MultiView(augmenting(), augmenting())]),
        noisy,
    ],
)
def test_every_kind_of_input(path, transform):
    image, fast = Image.open(path).convert("RGB"), compile(transform)
    for given in (path, str(path), path.read_bytes(), image):
        check(transform, [given], [image], fast)


def test_a_view_that_changes_the_image_changes_it_for_the_later_ones(path):
    check(MultiView(scribbled, augmenting()), [path], [Image.open(path).convert("RGB")])


def test_inputs_that_the_core_does_not_take():
    transform = v2.Compose([v2.RandomResizedCrop(20), v2.RandomHorizontalFlip()])
    planes = v1.PILToTensor()(picture(40, 30))
    images = [picture(40, 30).convert(mode) for mode in ("L", "RGBA", "P")]
    for image in (*images, planes, planes.contiguous(), planes / 255, planes[:1], planes[:, ::2]):
        check(transform, [image], [image])
    check(transform, images[:1] * 2, images[:1] * 2)


def test_python_steps_alone_run_in_python(path, monkeypatch):
    steps = [v1.RandomResizedCrop(64), noisy, v1.ColorJitter(0.4), v1.ToTensor()]
    fast = compile(v1.Compose(steps))
    assert (
        "RandomResizedCrop, ColorJitter, ToTensor; Python runs " + f"{__name__}.noisy."
        in fast.explain()
    )
    fast(path)
    for name in ("resized_crop", "adjust_brightness", "to_tensor"):
        monkeypatch.setattr(v1.functional, name, None)
    monkeypatch.setattr(Image, "open", None)
    assert fast(path).shape == (3, 64, 64)
    with pytest.raises(ValueError, match=r"strict=True, but .*noisy is not recognised"):
        compile(fast.transform, strict=True)


@pytest.mark.skipif(not IS_POSSIBLE, reason="deferring needs Pillow 11")
def test_views_share_the_cores_pixels_and_what_draws_nothing_moves_no_state(path, monkeypatch):
    fast, sizes = compile(MultiView(*[augmenting(noisy)] * 3)), []
    plain = compile(v1.Compose([v1.Resize(30), v1.CenterCrop(20), v1.ToTensor()]))
    fast(path), plain(path)
    monkeypatch.setattr(
        Image, "frombytes", lambda *given: sizes.append(given[1]) or Image.new(*given[:2])
    )
    fast(path)
    assert sizes == [(24, 24)] * 3
    monkeypatch.setattr(GeneratorStates, "take", None)
    assert plain(path).shape == (3, 20, 20)


def target(width=150, height=110):
    boxes = torch.tensor([[5, 5, 60, 70], [90, 20, 149, 100]])
    return {
        "labels": torch.tensor([3, 4]),
        "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(height, width)),
        "mask": tv_tensors.Mask(np.array(picture(width, height, 3))[..., 0]),
        "name": "a",
    }


def sanitises_beside_a_flat_mask():
    try:
        v2.SanitizeBoundingBoxes()(target())
    except IndexError:
        return False
    return True


@pytest.mark.parametrize(
    "steps",
    [
        [v2.RandomResizedCrop(40), v2.RandomHorizontalFlip(), v2.ColorJitter(0.3), v2.ToImage()],
        [v2.ToImage(), v2.RandomPhotometricDistort(), v2.RandomCrop(90, 4), v2.RandomRotation(20)],
        [v2.RandomZoomOut(), v2.RandomIoUCrop(), v2.Resize((40, 50)), v2.SanitizeBoundingBoxes()],
        [v2.RandomApply([v2.ColorJitter(0.5), v2.CenterCrop(99)]), v2.Resize(30), v2.PILToTensor()],
        [
            *(v2.Resize(50), v2.ToImage()),
            v2.ToDtype({tv_tensors.Image: torch.float32, "others": torch.int64}, scale=True),
            *(v2.RandomErasing(), v2.ToPureTensor(), v2.Normalize([0.5], [0.5])),
        ],
    ],
)
def test_masks_and_boxes_move_with_the_image(path, steps):
    image, transform = Image.open(path).convert("RGB"), v2.Compose(steps)
    if isinstance(steps[-1], v2.SanitizeBoundingBoxes) and not sanitises_beside_a_flat_mask():
        pytest.skip("this torchvision's SanitizeBoundingBoxes needs a mask for each box")
    check(transform, [path, target()], [image, target()])
    check(transform, *[[{"image": image, **target()}]] * 2)


def test_a_choice_too_rare_for_the_self_check_draws_as_torch_does():
    choice = v2.RandomChoice([v2.RandomInvert(1), v2.RandomSolarize(99, 1), v2.CenterCrop(9)])
    transform = v2.Compose([v2.Resize(12), v2.RandomApply([choice], 0.02)])
    check(transform, [picture(30, 20)], [picture(30, 20)], calls=300)


def test_a_mask_of_another_size_gets_torchvisions_error(path):
    with pytest.raises(ValueError, match="multiple HxW"):
        compile(v2.RandomResizedCrop(9))(path, target(20, 20))


def test_each_call_reads_its_own_path_under_the_pixel_limit_of_the_moment(tmp_path, monkeypatch):
    fast = compile(v1.PILToTensor())
    for seed, name in enumerate(["a.png", "a.png.png", "b.png", "é" * 120, "a.png"]):
        picture(30, 20, seed).save(tmp_path / name, "PNG")
        assert torch.equal(fast(tmp_path / name), fast.transform(picture(30, 20, seed)))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(OSError, match="exceeds limit"):
        fast(tmp_path / "a.png")


def test_exif_is_ignored_unless_told(path):
    assert compile(v2.Identity())(path).size == (150, 110)
    upright = ImageOps.exif_transpose(Image.open(path))
    as_bmp = encoded(picture(9, 5), "WEBP", exif=exif_of(6))
    assert compile(v2.Identity(), exif=True)(path).tobytes() == upright.tobytes()
    assert compile(v2.Identity(), exif=True)(as_bmp).size == (5, 9)


def test_real_files_are_read_as_pillow_reads_them(corpus):
    fast = compile(v1.PILToTensor())
    for path in sorted((corpus / "formats").glob("*/*")):
        if path.name != "testorig12.jpg":
            assert torch.equal(fast(path), fast.transform(Image.open(path).convert("RGB"))), path


def test_bad_inputs_are_named_and_draw_nothing(path, tmp_path, monkeypatch):
    fast, cut = compile(augmenting()), tmp_path / "cut.jpg"
    cut.write_bytes(path.read_bytes()[:-300])
    before = generator_states()
    for given, message in [
        (b"<html>Not found", "15 bytes is no picture.*<html>"),
        (tmp_path / "absent.jpg", "absent.jpg"),
        (cut, "cut.jpg.*truncated"),
    ]:
        with pytest.raises(OSError, match=message):
            fast(given)
    assert generator_states() == before
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    check(fast.transform, [cut], [Image.open(cut).convert("RGB")])
    with pytest.raises(TypeError, match="Compose"):
        compile([v1.ToTensor()])


def test_changes_to_the_transform_are_followed(path):
    transform = augmenting()
    fast = compile(transform)
    assert fast(path).shape == (3, 24, 24)
    transform.transforms[0].size = (5, 6)
    assert fast(path).shape == (3, 5, 6)
    transform.transforms.pop()
    assert fast(path).size == (6, 5)


class Own:
    def __init__(self, path, transform):
        self.path, self.transform = path, transform

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.transform(self.path)


def test_in_workers_and_pickles(path):
    fast = compile(augmenting(), strict=True)
    check(fast.transform, [path], [Image.open(path)], pickle.loads(pickle.dumps(fast)))
    batch, other = DataLoader(Own(path, fast), 2, num_workers=2)
    assert not torch.equal(batch, other)
    assert "RandomResizedCrop, RandomHorizontalFlip" in Loader(Own(path, fast), 2).explain()


def test_a_compiled_transform_keeps_a_dataset_on_the_fast_path(tmp_path):
    Loader(ImageFolder(make_folder(tmp_path), compile(augmenting())), 2, fast=True)


def test_threads_never_get_the_same_draws(path):
    fast, results = compile(v1.Compose([v1.RandomResizedCrop(8), v1.ToTensor()])), []

    def work():
        results.extend(fast(path).numpy().tobytes() for _ in range(100))

    fast(path), seed_all(0)
    threads = [threading.Thread(target=work) for _ in range(3)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert len(set(results)) >= 295


def test_without_the_core_it_is_the_transform(path, monkeypatch):
    monkeypatch.setattr(core, "problem", lambda: "it was not built")
    check(augmenting(), [path], [Image.open(path)])
    assert "Python runs everything, since it was not built" in compile(augmenting()).explain()


@pytest.mark.parametrize("as_path", [False, True])
def test_a_mask_must_fit_the_picture_that_exif_turns(tmp_path, as_path):
    path = tmp_path / "turned.jpg"
    picture(30, 20).save(path, exif=exif_of(6))
    fast = compile(v2.Compose([v2.RandomHorizontalFlip(), v2.ToImage()]), exif=True)
    source = path if as_path else path.read_bytes()
    image, mask = fast(source, tv_tensors.Mask(torch.zeros(30, 20)))
    assert image.shape[1:] == mask.shape
    with pytest.raises(ValueError, match="to 20 x 30, which its mask or boxes do not fit"):
        fast(source, tv_tensors.Mask(torch.zeros(20, 30)))
