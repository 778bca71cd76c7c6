"""The picture behind `--plot`."""

import io
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from pdjax.cli.output import print_remark

if TYPE_CHECKING:
    from pdjax.games._curve import Curve

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "eps", "webp")


def image_format(path: Path) -> str:
    """The format that a name asks for, if it can be drawn."""
    if find_spec("matplotlib") is None:
        raise ValueError("--plot needs Matplotlib: pip install 'pdjax[plot]'")
    if (name := path.suffix.lower()[1:]) not in _FORMATS:
        raise ValueError(f"{path}: a picture's name must end in one of .{', .'.join(_FORMATS)}")
    return name


def render(curve: "Curve", path: Path) -> bytes:
    from matplotlib.figure import Figure

    figure, image = Figure(figsize=(8, 4.5), layout="constrained"), io.BytesIO()
    curve.plot(figure.add_subplot())
    # Matplotlib warns of each character that its font lacks, and once is enough.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure.savefig(image, format=image_format(path), dpi=150)
    for warning in caught[:1]:
        print_remark(f"{path}: {warning.message}")
    return image.getvalue()
