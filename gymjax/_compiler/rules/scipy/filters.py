"""SciPy's convolutions of a grid with a kernel, as for counting neighbours or diffusing heat."""

from typing import Any

import numpy as np

from gymjax._compiler.rules.composite import composite, refuse, rehearsed, require

_SIGNAL, _IMAGE = "scipy.signal._signaltools", "scipy.ndimage._filters"
# NumPy's name for each way of extending a grid beyond its edges.
_SIGNAL_EDGES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}
_IMAGE_EDGES = {
    "constant": "constant",
    "wrap": "wrap",
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
}


def _terms(grid: Any, kernel: Any, widths: list, mode: str | None, fill: Any) -> list:
    """Each of the kernel's weights, with the elements of the padded grid that it multiplies."""
    if mode is None or not kernel.size:
        refuse("A convolution with an empty kernel, or in this mode")
    if np.greater(kernel.shape, grid.shape).any():
        refuse("A convolution with a kernel that is larger than its grid")
    if mode == "constant":
        padded = np.pad(grid, widths, constant_values=fill)
    else:
        padded = np.pad(grid, widths, mode)  # pyright: ignore
    sizes = np.subtract(padded.shape, kernel.shape) + 1
    return [
        (kernel[at], padded[tuple([slice(i, i + size) for i, size in zip(at, sizes, strict=True)])])
        for at in np.ndindex(kernel.shape)
    ]


def _in_signal(name: str) -> None:
    def polyfill(
        in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
    ) -> Any:
        in1, in2 = np.asarray(in1), np.asarray(in2)
        options = {"mode": mode, "boundary": boundary, "fillvalue": fillvalue}
        dtype = rehearsed(_SIGNAL, name, in1, in2, **options).dtype
        kernel = (np.flip(in2) if name == "convolve2d" else in2).astype(dtype)
        if mode == "same":
            before = [n // 2 if name == "convolve2d" else (n - 1) // 2 for n in kernel.shape]
            widths = [(m, n - 1 - m) for m, n in zip(before, kernel.shape, strict=True)]
        else:
            widths = [(n - 1, n - 1) if mode == "full" else (0, 0) for n in kernel.shape]
        terms = _terms(in1.astype(dtype), kernel, widths, _SIGNAL_EDGES.get(boundary), fillvalue)
        return sum([window * weight for weight, window in terms])

    composite((_SIGNAL, name), known=("mode", "boundary", "fillvalue"))(polyfill)


def _in_image(name: str) -> None:
    def polyfill(input: Any, weights: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
        grid, weights = np.asarray(input), np.asarray(weights)
        rehearsed(_IMAGE, name, grid, weights, mode=mode)
        if grid.dtype == bool:
            refuse("A convolution of booleans")
        kernel = (np.flip(weights) if name == "convolve" else weights).astype(float)
        before = [(n - 1) // 2 if name == "convolve" else n // 2 for n in kernel.shape]
        widths = [(m, n - 1 - m) for m, n in zip(before, kernel.shape, strict=True)]
        if grid.dtype.kind != "f":
            return _of_integers(grid, kernel, widths, _IMAGE_EDGES.get(mode), cval)
        terms = _terms(grid.astype(float), kernel, widths, _IMAGE_EDGES.get(mode), cval)
        # It works in doubles, and passes over negligible weights.
        total: Any = sum([np.where(abs(w) > 2.0**-52, window * w, 0.0) for w, window in terms])
        return total.astype(grid.dtype)

    composite((_IMAGE, name), known=("mode",))(polyfill)


def _of_integers(grid: Any, kernel: Any, widths: list, mode: str | None, cval: Any) -> Any:
    """SciPy works in doubles, which is the same while they are exact."""
    require(
        (kernel == np.rint(kernel)).all() & (cval == np.rint(cval)),
        "An integer grid got fractional weights, so rounding decides the result. Use floats.",
    )
    terms = _terms(grid.astype(int), kernel.astype(int), widths, mode, int(cval))
    total: Any = sum([window * weight for weight, window in terms])
    least, most = max(np.iinfo(grid.dtype).min, -(2**53)), min(np.iinfo(grid.dtype).max, 2**53)
    require(
        ((total >= least) & (total <= most)).all(),
        "The convolution of an integer grid is beyond its dtype, or beyond 2**53.",
    )
    return total.astype(grid.dtype)


_in_signal("convolve2d")
_in_signal("correlate2d")
_in_image("convolve")
_in_image("correlate")
