"""How much boxes overlap. A box is x, y, width and height."""

import numpy as np

from .._format.contents import Floats


def shared_areas(boxes: Floats, theirs: Floats) -> tuple[Floats, Floats]:
    """Each box's IoU with each of `theirs`, and the share of its area that lies in that one."""
    ours = boxes[:, None]
    near = np.maximum(ours[..., :2], theirs[:, :2])
    far = np.minimum(ours[..., :2] + ours[..., 2:], theirs[:, :2] + theirs[:, 2:])
    shared, area = (far - near).clip(0).prod(axis=2), ours[..., 2:].prod(axis=2)
    return shared / np.maximum(area + theirs[:, 2:].prod(axis=1) - shared, 1e-9), shared / np.maximum(area, 1e-9)


def overlaps(boxes: Floats, others: Floats) -> Floats:
    """Gives each box's IoU with each of the others."""
    return shared_areas(boxes, others)[0]
