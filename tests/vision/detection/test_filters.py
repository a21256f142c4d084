import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from perturblab.vision.detectors import filters


def noise(height=20, width=27, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).integers(256, size=(2, 3, height, width))).float() / 255


@given(st.integers(2, 9), st.integers(2, 9), st.integers(0, 999))
def test_medians_equal_scipy(height, width, seed):
    images = noise(height, width, seed)
    for size, median in ((2, filters.median_2x2), (3, filters.median_3x3)):
        np.testing.assert_array_equal(median(images), ndimage.median_filter(images, (1, 1, size, size)))


@pytest.mark.parametrize("k", [0.3, 1, 10])
def test_wiener_equals_the_formula(k):
    images = noise()
    padded = np.pad(images, [(0, 0), (0, 0), (8, 8), (8, 8)], mode="edge")
    kernel = np.zeros(padded.shape[2:])
    kernel[:3, :3] = np.exp(-np.add.outer([1, 0, 1], [1, 0, 1]) / 2)
    h = np.fft.fft2(np.roll(kernel / kernel.sum(), (-1, -1), (0, 1)))
    expected = (1 + k) * np.fft.ifft2(np.fft.fft2(padded) * h.conj() / (abs(h) ** 2 + k)).real
    np.testing.assert_allclose(filters.wiener(images, k), expected[..., 8:-8, 8:-8].clip(0, 1), atol=1e-5)


def test_only_the_colour_wiener_filter_keeps_a_flat_colour():
    red = torch.tensor([0.8, 0.0, 0.0]).view(1, 3, 1, 1).expand(1, 3, 9, 9)
    torch.testing.assert_close(filters.wiener(red, 1), red)
    torch.testing.assert_close(filters.grey_wiener(red, 1), torch.full_like(red, 0.299 * 0.8))


def test_five_bits_leave_32_levels():
    assert (filters.reduce_bits(noise(), 5) * 31).round(decimals=4).unique().tolist() == list(range(32))


def test_non_local_means_equals_opencv():
    images = (noise() * 12).round() / 255 + torch.tensor([40, 120, 200]).view(3, 1, 1) / 255
    rgb = (images[0] * 255).round().byte().permute(1, 2, 0).numpy()
    expected = cv2.fastNlMeansDenoisingColored(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), None, 4, 4, 3, 11)[..., ::-1]
    np.testing.assert_allclose(filters.non_local_means(images)[0].permute(1, 2, 0) * 255, expected, atol=1e-3)


@pytest.mark.parametrize("change", [filters.non_local_means, lambda images: filters.reduce_bits(images, 5)])
def test_filters_without_a_gradient_pass_it_through(change):
    images = noise().requires_grad_()
    change(images).sum().backward()
    assert (images.grad == 1).all()
