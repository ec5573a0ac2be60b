"""Runs the network on a scan."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from scipy import ndimage, special

from needlekit.anatomy.outlining.organs import CHANNELS, URETHRA_CHANNEL, ZONES, Kind
from needlekit.anatomy.outlining.preparation import SIZE_STEPS, network_levels
from needlekit.arrays import Array
from needlekit.errors import InputError
from needlekit.onnx_models import Network, onnx_network
from needlekit.resampling import resize
from needlekit.volume import Volume

SHIPPED = Path(__file__).with_name("outlines.onnx")
GLAND_BIAS = 1.5
"""Added to the zones' scores, since on new patients the network draws the gland too small."""


@dataclass(frozen=True, eq=False)
class OrganProbabilities:
    """The network's answer on its own grid, whose axes run to the right, the front and the head."""

    scanned: Volume
    """False in the padding around the scan."""
    chances: Array
    """[kind, k, j, i]"""
    urethra_scores: Array
    agreement: float
    """The Dice between the glands found in the scan and in its mirror image."""

    def chance(self, *kinds: Kind) -> Array:
        return self.chances[list(kinds)].sum(0)

    def margin(self, *kinds: Kind) -> Array:
        """Positive where these kinds together are likelier than any other. It is smooth, so it can be interpolated."""
        others = np.delete(self.chances, kinds, 0).max(0)
        return np.log((self.chance(*kinds) + 1e-4) / (others + 1e-4))


def load_network(path: Path | None = None) -> Network:
    path = path or SHIPPED
    if not path.is_file():
        raise InputError(f"There is no network file {path}.")
    return _load(path.resolve(), path.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _load(path: Path, _changed_ns: int) -> Network:
    network, message = onnx_network(path), f"{path} is a network, but not one for outlining."
    try:
        channels = network(np.zeros((1, 1, *SIZE_STEPS[::-1])))[0].shape[1]
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise InputError(message) from error
    if channels != CHANNELS:
        raise InputError(message)
    return network


def predict(image: Volume, network: Network) -> OrganProbabilities:
    """The mean of the answers for an upright image and for its mirror image."""
    levels = network_levels(image.voxels)[None, None]
    views = [network(levels)[0][0], network(levels[..., ::-1])[0][0][..., ::-1]]
    bias = GLAND_BIAS * np.isin(list(Kind), ZONES).astype(np.float32)[:, None, None, None]
    chances = [special.softmax(view[:URETHRA_CHANNEL] + bias, 0) for view in views]
    coarse = resize(image, np.array(views[0].shape[:0:-1]))
    is_scanned = np.array([ndimage.binary_fill_holes(plane > 0) for plane in coarse.voxels])
    first, second = ((view[list(ZONES)].sum(0) > 0.5) & is_scanned for view in chances)
    return OrganProbabilities(
        Volume(is_scanned, coarse.ijk_to_ras),
        (chances[0] + chances[1]) / 2,
        (views[0][URETHRA_CHANNEL] + views[1][URETHRA_CHANNEL]) / 2,
        2 * float((first & second).sum()) / max(first.sum() + second.sum(), 1),
    )
