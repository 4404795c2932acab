import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.color import hsv2rgb, rgb2hsv
from skimage.transform import pyramid_gaussian

from hvd_data.recipes.deblur.transform import Augmentation, DeblurTransform
from hvd_data.vision.transforms.pyramid import gaussian_pyramid
from tests.datasets.making import noise


@given(st.integers(1, 40), st.integers(1, 40))
def test_the_pyramid_is_scikit_images(width, height):
    image = noise(0, (width, height)).astype(np.float32).transpose(2, 0, 1)
    ours = gaussian_pyramid(image, 4)
    assert len(ours) == 4
    # scikit-image stops at one pixel.
    for level, expected in zip(ours, pyramid_gaussian(image, 3, channel_axis=0), strict=False):
        assert (level.dtype, level.shape) == (np.float32, expected.shape)
        np.testing.assert_allclose(level, expected, atol=1e-3)


@given(st.tuples(*[st.booleans()] * 3), st.permutations(range(3)), st.floats(0.5, 1.5))
def test_augmentation_is_scikit_images(turns, order, saturation):
    pixels = expected = noise(1)
    for chosen, turn in zip(turns, (np.fliplr, np.flipud, lambda a: a.swapaxes(0, 1)), strict=True):
        expected = turn(expected) if chosen else expected
    expected = hsv2rgb(rgb2hsv(expected[..., order]) * (1, saturation, 1)).clip(0, 1)
    draws = Augmentation(*turns, tuple(order), saturation, noise_sigma=0, noise_seed=0)
    for image in DeblurTransform(rgb_range=1).apply(pixels, pixels, draws)[:2]:
        np.testing.assert_allclose(image.permute(1, 2, 0), expected, atol=1e-5)


def test_both_get_the_same_crop_and_turns_and_only_the_blurred_gets_noise():
    image = Image.fromarray(noise(2, (60, 50)) // 4 + 100)
    transform = DeblurTransform(patch_size=32, augment=True)
    for seed in range(20):
        torch.manual_seed(seed)
        blur, sharp, pad_width = transform(image, image)
        torch.manual_seed(seed)
        transform.draw_box(*image.size)
        sigma = abs(transform.draw_augmentation().noise_sigma)
        assert (blur - sharp).std().item() == pytest.approx(sigma, rel=0.06)
        assert torch.equal(sharp.amax(0), sharp.amax(0).round())
        assert (sharp.shape, pad_width) == ((3, 32, 32), 0)


def test_the_draws_cover_their_ranges():
    torch.manual_seed(0)
    transform = DeblurTransform(patch_size=4, augment=True)
    assert len({transform.draw_box(6, 5) for _ in range(200)}) == 3 * 2
    draws = [transform.draw_augmentation() for _ in range(2000)]
    kinds = {(d.flip_horizontally, d.flip_vertically, d.transpose, d.channel_order) for d in draws}
    assert len(kinds) == 8 * 6
    saturations, sigmas = np.array([(d.saturation, d.noise_sigma) for d in draws]).T
    assert (saturations.min(), saturations.max()) == pytest.approx((0.5, 1.5), abs=0.01)
    assert (sigmas.mean(), sigmas.std()) == pytest.approx((0, 2), abs=0.15)
    with pytest.raises(ValueError, match="patch_size=4 does not fit in an image of 9 x 3"):
        transform.draw_box(9, 3)
