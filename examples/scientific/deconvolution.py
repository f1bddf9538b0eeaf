"""Blur an image and add noise, then restore it with a Wiener filter."""

import numpy as np
import scipy.fft
import scipy.ndimage

import cl_array as xp


def restore(fft, blurred, spread, noise_to_signal):
    """Undo a circular convolution with `spread`, which has the image's shape and its peak in the middle."""
    response = fft.rfft2(fft.ifftshift(spread))
    gain = response.conj() / (abs(response) ** 2 + noise_to_signal)
    return fft.irfft2(gain * fft.rfft2(blurred), blurred.shape)


def main() -> None:
    y, x = np.mgrid[-120:120, -160:160]
    image = 0.5 + 0.5 * np.cos((x * x + y * y) / 250) * (x * x + y * y < 110**2)
    point = ((x == 0) & (y == 0)).astype(float)
    spread, blurred = (scipy.ndimage.gaussian_filter(each, 2.5, mode="wrap") for each in (point, image))
    blurred += np.random.default_rng(0).normal(0, 0.002, image.shape)

    restored = restore(xp.fft, xp.asarray(blurred, xp.float32), xp.asarray(spread, xp.float32), 3e-4).get()

    np.testing.assert_allclose(restored, restore(scipy.fft, blurred, spread, 3e-4), atol=1e-4)
    before, after = (np.std(each - image) for each in (blurred, restored))
    print(f"The error falls from {before:.3f} to {after:.3f}: agrees with SciPy's transforms.")


if __name__ == "__main__":
    main()
