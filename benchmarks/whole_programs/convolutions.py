"""Convolutions and other filters, as loops over windows."""

import numpy as np

from .program import define


def template_match(image, template):
    """Normalised cross-correlation."""
    h, w = template.shape
    t = template - template.mean()
    t_norm = np.sqrt((t**2).sum())
    score = np.empty((image.shape[0] - h + 1, image.shape[1] - w + 1))
    for y in range(score.shape[0]):
        for x in range(score.shape[1]):
            patch = image[y : y + h, x : x + w]
            patch = patch - patch.mean()
            score[y, x] = (patch * t).sum() / (t_norm * np.sqrt((patch**2).sum()))
    return score


def blur_by_shifts(image, psf):
    r = psf.shape[0] // 2
    rows, cols = image.shape
    padded = np.pad(image, r, mode="edge")
    out = np.zeros_like(image)
    for a in range(2 * r + 1):
        for b in range(2 * r + 1):
            out += psf[a, b] * padded[a : a + rows, b : b + cols]
    return out / psf.sum()


def bilateral_filter(img, radius, sigma_space, sigma_value):
    H, W = img.shape
    out = np.zeros((H, W))
    for i in range(H):
        for j in range(W):
            num = den = 0.0
            for k in range(max(0, i - radius), min(H, i + radius + 1)):
                for m in range(max(0, j - radius), min(W, j + radius + 1)):
                    near = ((k - i) ** 2 + (m - j) ** 2) / (2 * sigma_space**2)
                    alike = (img[k, m] - img[i, j]) ** 2 / (2 * sigma_value**2)
                    weight = np.exp(-near - alike)
                    num += weight * img[k, m]
                    den += weight
            out[i, j] = num / den
    return out


def feature_maps(signal, filters, bias, stride):
    """A strided convolution of (channel, time), then a rectifier and pooling in pairs."""
    n_filters, _, width = filters.shape
    length = (signal.shape[1] - width) // stride + 1
    z = np.zeros((n_filters, length))
    for f in range(n_filters):
        for t in range(length):
            start = t * stride
            z[f, t] = np.sum(signal[:, start : start + width] * filters[f]) + bias[f]
    z[z < 0] = 0
    return np.maximum(z[:, 0:-1:2], z[:, 1::2])


def _scene(rng, n, k):
    return rng.random((n, n + 3)), rng.random((k, k))


def _recording(rng, channels, n, count):
    return rng.normal(size=(channels, n)), rng.normal(size=(count, channels, 7)), rng.normal(size=count), 2


PROGRAMS = [
    define(template_match, _scene, (8, 3), (28, 7), (180, 15)),
    define(blur_by_shifts, _scene, (8, 3), (250, 7), (1200, 11)),
    define(
        bilateral_filter, lambda rng, n, r: (rng.random((n, n + 1)), r, 2.0, 0.3), (6, 1), (16, 2), (85, 3)
    ),
    define(feature_maps, _recording, (2, 20, 3), (8, 400, 8), (32, 5000, 32)),
]
