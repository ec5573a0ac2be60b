"""Time and memory of needle localization, beside the paper's network: python benchmarks/localization_speed.py DATA"""

import argparse
import resource
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from needlekit.localization.pipeline import localize
from needlekit.localization.simulate import insert_needle
from needlekit.volume import Volume, read_volume

SHAPE = (128, 256, 256)
# Tiles of 96 with no overlap, the fewest that cover SHAPE. MONAI's default overlap would need 32.
PAPER_TILES = 18


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """The median after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


def liver_with_needle(data: Path) -> Volume:
    liver = read_volume(data / "backgrounds" / "TCGA-LIHC_liver_t1_vibe.nrrd")
    voxels = ndimage.zoom(liver.voxels.astype(np.float32), np.divide(SHAPE, liver.voxels.shape), order=1)
    volume = Volume(voxels, np.diag([-1.36, -1.36, 1.5, 1]))
    return insert_needle(volume, volume.to_ras([40, 40, 50]), volume.to_ras([85, 110, 70]))


def paper_tile_seconds() -> float:
    import torch
    from monai.networks.nets import SwinUNETR

    network = SwinUNETR(in_channels=1, out_channels=2, feature_size=48).eval()
    with torch.inference_mode():
        return seconds(partial(network, torch.zeros(1, 1, 96, 96, 96)), repeats=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    large = liver_with_needle(data)
    ours = seconds(partial(localize, large))
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"256 by 256 by 128: {ours:.2f} s, {len(localize(large))} needle; peak of the process {peak_gb:.2f} GB")
    tile = paper_tile_seconds()
    print(f"The paper's Swin UNETR: {tile:.1f} s a tile, so {tile * PAPER_TILES:.0f} s for {PAPER_TILES} tiles")
    print(f"NeedleKit's whole pipeline is {tile * PAPER_TILES / ours:.0f} times faster than that network alone")


if __name__ == "__main__":
    main()
