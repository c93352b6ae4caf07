"""One part of the page, and the pictures that go into it."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

MAX_OBSERVATIONS, MAX_ACTIONS = 12, 4  # in a picture
_WIDTH = 5.2  # inches. Any wider, and the lettering is too small on a phone.


class Section(NamedTuple):
    title: str
    text: str
    pictures: Sequence[str] = ()  # data URLs
    tables: Sequence[Sequence[Sequence[Any]]] = ()  # the first row of each is its heading
    points: Sequence[str] = ()
    listing: Sequence[str] = ()  # lines of code or equations
    style: str = ""  # its class in page.html


def stacked(count: int, draw: Callable[[Any], Any], height: float = 1.15) -> str:
    return picture(0.7 + height * count, lambda axes: draw(np.atleast_1d(axes)), count)


def picture(height: float, draw: Callable[[Any], Any], rows: int = 1) -> str:
    figure, file = Figure((_WIDTH, height), dpi=150, layout="constrained"), io.BytesIO()
    draw(figure.subplots(rows, sharex=True))
    figure.align_ylabels()
    figure.savefig(file, format="png")
    return url(file.getvalue(), "png")


def url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
