"""Fills a template within a size, and adds the shared style and a policy that lets the page load nothing."""

import base64
import hashlib
import io
from collections.abc import Iterable
from importlib import resources
from typing import Any, TypeVar

import numpy as np
from jinja2 import DictLoader, Environment, StrictUndefined
from jinja2.utils import htmlsafe_json_dumps
from numpy.typing import NDArray
from PIL import Image

from ...data._messages import counted, milliseconds

_DARK = 50  # of 255. Brightening such a picture would show what a coarse JPEG has lost.
_FILTERS = {"counted": counted, "milliseconds": milliseconds, "percent": "{:.1%}".format, "grouped": "{:,}".format}
Item = TypeVar("Item")

_COMPACT = {"separators": (",", ":")}


class Room:
    """The bytes that are `left` for a page's data."""

    def __init__(self, left: int) -> None:
        self.left = left

    def take(self, items: Iterable[Item], most: int) -> list[Item]:
        """Gives the first items, as many as fit as JSON into `most` bytes and into what is left."""
        taken, floor = [], max(self.left - most, 0)
        for item in items:
            size = len(htmlsafe_json_dumps(item, None, **_COMPACT)) + 1
            if self.left - size < floor:
                break
            self.left -= size
            taken.append(item)
        return taken


def _asset(name: str) -> str:
    return (resources.files(__package__) / name).read_text(encoding="utf-8")


def _source(text: str) -> str:
    """How a content security policy names a script or a style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def thumbnail(pixels: NDArray[np.uint8], side: int, photo: bool = False) -> str:
    """A JPEG of at most `side` pixels a side, as a data URL. A `photo` may lose detail, unless it is dark."""
    jpeg, image = io.BytesIO(), Image.fromarray(pixels)
    image.thumbnail((side, side))
    coarse = photo and pixels.mean() > _DARK
    image.save(jpeg, "JPEG", quality=65 if coarse else 90, subsampling=0 if side < 200 else 2, optimize=True)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()


def render(template: str, *, style: str = "", script: str = "", **values: Any) -> bytes:
    """`template` extends "base.html" and fills its blocks `title` and `body`. Every value is escaped.

    The page may use only `style`, `script` and images in data URLs. The browser ignores `style` attributes.
    """
    loader = DictLoader({"base.html": _asset("base.html")})
    jinja = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.filters |= _FILTERS
    jinja.policies["json.dumps_kwargs"] = _COMPACT
    style = _asset("base.css") + style
    policy = f"default-src 'none'; img-src data:; script-src {_source(script)}; style-src {_source(style)}"
    page = jinja.from_string(template).render(style=style, script=script, policy=policy, **values)
    return page.encode(errors="replace")
