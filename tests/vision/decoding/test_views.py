import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter

from hvd_data.transforms import MultiView
from hvd_data.vision.transforms.photometric import RandomRadiusBlur, RandomThresholdSolarize
from tests.datasets.making import noise


def test_multi_view_lists_each_transforms_result():
    assert MultiView(abs, str, abs)(-2) == [2, "-2", 2]
    with pytest.raises(TypeError, match="one transform per view"):
        MultiView([abs, abs])


@pytest.mark.parametrize(
    ("transform", "share", "extremes"),
    [(RandomRadiusBlur(), 0.5, (0.1, 2)), (RandomThresholdSolarize(), 0.2, (0, 255))],
)
def test_how_often_and_how_strongly(transform, share, extremes):
    torch.manual_seed(0)
    draws = [draw for _ in range(10_000) if (draw := transform.draw()) is not None]
    assert len(draws) / 10_000 == pytest.approx(share, abs=0.02)
    assert (min(draws), max(draws)) == pytest.approx(extremes, abs=0.01)


def test_what_is_drawn_is_applied():
    pixels, solarize = noise(0), RandomThresholdSolarize(p=1)
    image = Image.fromarray(pixels)
    assert RandomRadiusBlur(1, 1.5, 1.5)(image) == image.filter(ImageFilter.GaussianBlur(1.5))
    torch.manual_seed(1)
    expected = np.where(pixels >= solarize.draw(), 255 - pixels, pixels)
    torch.manual_seed(1)
    assert np.array_equal(solarize(image), expected)
