"""A deferred picture against Pillow itself, under random programs of Pillow's calls."""

import copy
import io
import pickle
import random
import threading

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageFile, ImageFilter, ImageOps, PngImagePlugin
from torchvision.transforms.functional import to_tensor

from hvd_data.vision.compiler.deferred import opening, pixels
from hvd_data.vision.compiler.deferred.opening import opening_deferred
from hvd_data.vision.compiler.deferred.picture import IS_POSSIBLE, Deferred
from tests.native.pictures import encoded, exif_of, picture
from tests.native.support import needs_core  # noqa: F401

pytestmark = pytest.mark.skipif(not IS_POSSIBLE, reason="deferring needs Pillow 11")


@pytest.fixture(autouse=True)
def small_pictures_count(monkeypatch):
    monkeypatch.setattr(pixels, "_FEWEST_PIXELS", 30 * 30)


def with_late_text(png):
    chunk = io.BytesIO()
    PngImagePlugin.putchunk(chunk, b"tEXt", b"Comment\0late")
    return png[:-12] + chunk.getvalue() + png[-12:]


def files():
    image = picture(90, 70)
    jpeg, png = encoded(image, "JPEG"), encoded(image, "PNG")
    return [
        *[jpeg, png, encoded(image.convert("L"), "JPEG"), encoded(image.convert("L"), "PNG")] * 4,
        encoded(image, "JPEG", progressive=True),
        encoded(image, "JPEG", exif=exif_of(6)),
        encoded(image.convert("CMYK"), "JPEG"),
        *(encoded(image.convert(mode), "PNG") for mode in ("P", "RGBA", "LA", "1")),
        encoded(image.convert("L").convert("I;16"), "PNG"),
        encoded(image, "PNG", transparency=(1, 2, 3)),
        encoded(image, "PNG", save_all=True, append_images=[picture(90, 70, 1)]),
        with_late_text(png),
        *(jpeg[:-200], jpeg[:-2], png[:-200], png[:-12], png[:300] + b"x" + png[301:]),
        jpeg[:900] + b"\xff\xd9" + jpeg[902:],
    ]


def box_in(image, dice, spill=0):
    left, top = (dice.uniform(-spill, side / 2) for side in image.size)
    right, bottom = (dice.uniform(side / 2, side + spill) for side in image.size)
    return dice.choice([tuple, lambda box: [int(edge) for edge in box]])((left, top, right, bottom))


def size_of(dice):
    return dice.randint(1, 140), dice.randint(1, 140)


def poke(image, dice, other):
    access = image.load()
    before = image.copy()
    access[0, 0] = access[image.width - 1, 0]
    return before


def described(array):
    if array.dtype == object:  # as older Pillow makes of a closed image
        return None
    return array.tobytes(), array.shape, array.flags.c_contiguous, array.flags.writeable


def leave(image, dice, other):
    with image:
        return None


# Each takes an image, a generator and another image. These give Pillow's very bytes.
EXACT = [
    *[lambda im, dice, _: im.convert(dice.choice(["RGB", "RGB", "L", None]))] * 3,
    *[lambda im, dice, _: im.crop(box_in(im, dice, dice.choice([0, 30])))] * 3,
    *[lambda im, dice, _: im.transpose(dice.randrange(7))] * 2,
    *[lambda im, dice, _: im.resize(size_of(dice), Image.Resampling.NEAREST)] * 2,
    *[lambda im, dice, _: im.convert("L").resize(size_of(dice), dice.randrange(6))] * 2,
    *[lambda im, dice, _: im.filter(ImageFilter.GaussianBlur(dice.uniform(0, 9) ** 2))] * 2,
    lambda im, dice, _: im.convert(dice.choice(["P", "RGBA", "HSV", "1", "F", "bogus"])),
    lambda im, dice, _: im.crop(dice.choice([None, (5, 5, 2, 9), (3, 3, 3, 9), (1, 2)])),
    lambda im, dice, _: im.resize(dice.choice([(0, 4), (2.5, 3), [9, 9]]), dice.choice([0, 77])),
    lambda im, dice, _: im.filter(dice.choice([ImageFilter.SHARPEN, ImageFilter.BoxBlur(2)])),
    lambda im, dice, _: im.point(lambda value: dice.choice([value, 300 - value, value / 3])),
    lambda im, dice, _: im.point([dice.randrange(256) for _ in range(256 * len(im.getbands()))]),
    lambda im, dice, _: im.rotate(dice.choice([0, 90, 180, 33]), expand=dice.random() < 0.5),
    lambda im, dice, _: ImageOps.solarize(im, dice.randrange(256)),
    lambda im, dice, _: ImageOps.expand(im, 3, 9),
    lambda im, dice, _: ImageOps.exif_transpose(im, in_place=dice.random() < 0.3),
    lambda im, dice, _: ImageEnhance.Contrast(im).enhance(dice.random()),
    lambda im, dice, _: ImageDraw.Draw(im).rectangle(box_in(im, dice), fill=7),
    lambda im, dice, other: im.paste(other, (3, 4)),
    lambda im, dice, other: im == other,
    lambda im, dice, _: im.putpixel((0, 0), 5),
    lambda im, dice, _: im.putpalette(list(range(255, -1, -1)) * 3),
    lambda im, dice, _: im.putalpha(9),
    lambda im, dice, _: im.thumbnail((40, 40), Image.Resampling.NEAREST),
    lambda im, dice, _: im.draft("L", (20, 20)),
    lambda im, dice, _: im.split()[0],
    lambda im, dice, _: im.getextrema(),
    lambda im, dice, _: im.im.size,
    lambda im, dice, _: im.load() is None,
    lambda im, dice, _: im.seek(1),
    lambda im, dice, _: im.verify(),
    lambda im, dice, _: im.text,
    lambda im, dice, _: im.info.update(note=[1]),
    lambda im, dice, _: dict(im.getexif()),
    lambda im, dice, _: im.close(),
    lambda im, dice, _: im.fp.close(),
    lambda im, dice, _: described(dice.choice([np.array, np.asarray])(im)),
    lambda im, dice, _: described(to_tensor(im).numpy()),
    lambda im, dice, _: encoded(im, "BMP"),
    lambda im, dice, _: dice.choice([copy.copy, copy.deepcopy, Image.Image.copy])(im),
    lambda im, dice, _: pickle.loads(pickle.dumps(im)),
    lambda im, dice, _: (type(im) == Image.Image, {Image.Image: 1}.get(type(im))),  # noqa: E721
    lambda im, dice, _: (im.__class__, type(im).__name__, im.format, bool(im.readonly)),
    poke,
    leave,
]


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except Exception as error:
        return type(error), str(error).partition("0x")[0]


def seen(image):
    content = outcome(image.tobytes)
    return image.mode, image.size, image.info, content, outcome(image.getpalette)


def run(seed, contents):
    """What a random program's calls gave, and all the images that it made."""
    dice = random.Random(seed)
    images, results = [Image.open(io.BytesIO(dice.choice(contents))) for _ in range(2)], []
    for _ in range(dice.randint(1, 12)):
        image = images[-1] if dice.random() < 0.6 else dice.choice(images)
        result = outcome(dice.choice(EXACT), image, dice, dice.choice(images))
        (images if isinstance(result, Image.Image) else results).append(result)
    return results, images


@pytest.mark.parametrize("is_lenient", [False, True])
def test_random_programs_give_what_pillow_gives(is_lenient, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", is_lenient)
    contents, deferred = files(), 0
    for seed in range(is_lenient, 1200, 2):
        monkeypatch.setattr(opening, "_BYTES_THAT_REPAY_A_CALL", 0 if seed % 3 else 1 << 30)
        expected, theirs = run(seed, contents)
        with opening_deferred():
            results, ours = run(seed, contents)
            deferred += sum(isinstance(image, Deferred) for image in ours[2:])
            inside = list(map(seen, ours)) if seed % 4 < 2 else None
        assert results == expected, seed
        assert all(type(a) is type(b) for a, b in zip(ours, theirs, strict=True)), seed
        assert (inside or list(map(seen, ours))) == list(map(seen, theirs)), seed
    assert deferred > 150


@pytest.mark.parametrize("resample", range(1, 6))
def test_smooth_work_differs_by_rounding_at_most(resample):
    content, dice = encoded(picture(190, 140), "JPEG"), random.Random(resample)

    def edited(box, size, angle):
        image = Image.open(io.BytesIO(content)).crop(box).resize(size, resample)
        return image.rotate(angle, resample, fillcolor=(9, 99, 199)) if angle else image

    for _ in range(20):
        angle = dice.choice([0, dice.uniform(1, 80)]) if resample in (2, 3) else 0
        arguments = box_in(picture(190, 140), dice), size_of(dice), angle
        with opening_deferred():
            image = edited(*arguments)
            assert isinstance(image, Deferred)
        assert np.abs(np.array(image, int) - np.array(edited(*arguments))).mean() < 0.5


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_loaded_file_is_left_as_pillow_leaves_it(tmp_path, kind):
    """This pins the private attributes that `_DeferredFile` sets."""
    picture(90, 70).save(path := tmp_path / "a", kind)
    (theirs := Image.open(path)).load()
    with opening_deferred():
        file = (ours := Image.open(path)).fp
        ours.load()
        assert isinstance(ours, Deferred)
        assert file.closed
        path.unlink()
    assert ours.tobytes() == theirs.tobytes()
    apart = {name for name, value in vars(theirs).items() if vars(ours).get(name, ...) != value}
    assert apart <= {"_im", "_fp", "_PngImageFile__idat"}


def test_what_the_core_declines_is_replayed_in_pillow(monkeypatch):
    content = encoded(picture(90, 70), "JPEG")

    def edited():
        image = Image.open(io.BytesIO(content)).crop((5, 5, 60, 99)).resize((30, 20))
        return ImageOps.solarize(image.convert("L").transpose(2)).filter(
            ImageFilter.GaussianBlur(1)
        )

    with opening_deferred():
        edited()  # so that the file is known to be sound
        image = edited()
        monkeypatch.setattr(pixels, "planes_of", lambda *_, **__: None)
    assert image.tobytes() == edited().tobytes()


def test_pixels_that_are_asked_for_again_and_again_are_kept(monkeypatch):
    runs, real = [], pixels.planes_of

    def counting(unread, *arguments, **keywords):
        runs.append(len(unread.edits))
        return real(unread, *arguments, **keywords)

    monkeypatch.setattr(pixels, "planes_of", counting)
    with opening_deferred():
        image = Image.open(io.BytesIO(encoded(picture(90, 70), "JPEG")))
        blurred = image.filter(ImageFilter.GaussianBlur(2)).transpose(0)
        for left in range(5):
            np.array(blurred.crop((left, 0, 50, 50)))
        del image, blurred
    assert runs == [3, 3, 2, 0]  # the third crop and those after it are Pillow's


def test_once_a_file_is_used_twice_the_next_is_decoded_only_once():
    content = encoded(picture(90, 70), "JPEG")

    def views():
        image = Image.open(io.BytesIO(content)).convert("RGB")
        return [image.resize((side, side), 0).tobytes() for side in (40, 50)]

    with opening_deferred():
        views()  # so that the file is known to be sound
    with opening_deferred():
        first, image = views(), Image.open(io.BytesIO(content)).convert("RGB")
        assert image._pixels._is_kept
        assert first == views()
    assert first == views()


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("repaying_bytes", [0, 1 << 30])
def test_once_a_file_is_cut_into_patches_pillow_cuts_the_rest(monkeypatch, kind, repaying_bytes):
    monkeypatch.setattr(opening, "_BYTES_THAT_REPAY_A_CALL", repaying_bytes)
    content = encoded(picture(90, 70), kind)

    def patches():
        image = Image.open(io.BytesIO(content)).convert("RGB")
        was_deferred = isinstance(image, Deferred)
        return was_deferred, [np.array(image.crop((n, n, n + 9, n + 9))).tolist() for n in range(5)]

    for _batch in range(2):
        with opening_deferred():
            found = [patches() for _ in range(3)]
        assert found == [(is_first, patches()[1]) for is_first in (True, False, False)]


@pytest.mark.parametrize(
    ("use", "stays_deferred"),
    [
        (np.array, False),
        (lambda image: ImageEnhance.Color(image).enhance(0.5), False),
        (lambda image: np.array(image.resize((40, 40))), True),
    ],
)
def test_modest_files_stay_deferred_only_where_the_core_has_work(use, stays_deferred):
    photograph, mask = encoded(picture(90, 70), "JPEG"), encoded(picture(90, 70), "PNG")
    with opening_deferred():
        use(Image.open(io.BytesIO(photograph)).convert("RGB"))
        np.array(Image.open(io.BytesIO(mask)))  # which says nothing of the photographs
        image = Image.open(io.BytesIO(photograph)).convert("RGB")
        assert isinstance(image, Deferred) == stays_deferred


def test_other_threads_and_later_code_see_pillow_as_it_was():
    content, found = encoded(picture(90, 70), "PNG"), []
    before = dict(Image.OPEN), list(Image.ID)
    with opening_deferred():
        thread = threading.Thread(target=lambda: found.append(Image.open(io.BytesIO(content))))
        thread.start(), thread.join()
        assert type(found[0]) is PngImagePlugin.PngImageFile
    assert (dict(Image.OPEN), list(Image.ID)) == before
