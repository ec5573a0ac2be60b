"""Time and memory of needle localization: python benchmarks/localization_speed.py DATA [--released CHECKOUT]"""

import argparse
import resource
from functools import partial
from pathlib import Path

import numpy as np
from localization_released import OtherCheckout, seconds_taken
from scipy import ndimage

from needlekit.localization.pipeline import localize
from needlekit.localization.simulate import insert_needle
from needlekit.volume import Volume, read_volume

SHAPE = (128, 256, 256)
# Tiles of 96 with no overlap, the fewest that cover SHAPE. MONAI's default overlap would need 32.
PAPER_TILES = 18
REPEATS = 5


def report_time(name: str, volume: Volume, released: OtherCheckout | None) -> float:
    """Medians after a run to warm up. The two versions take turns, so that both meet the same load."""
    timers = [partial(seconds_taken, partial(localize, volume))]
    if released:
        timers.append(partial(released.seconds_taken, volume))
    ours, *others = np.median([[timer() for timer in timers] for _ in range(REPEATS + 1)][1:], axis=0)
    print(f"{name}: {ours[0]:.2f} s ({ours[1]:.2f} s of CPU), {len(localize(volume))} needle")
    for theirs in others:
        ratios = theirs / ours
        print(f"  released: {theirs[0]:.2f} s ({theirs[1]:.2f}), or {ratios[0]:.1f} times as long ({ratios[1]:.1f})")
    return ours[0]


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
        return [seconds_taken(partial(network, torch.zeros(1, 1, 96, 96, 96)))[0] for _ in range(2)][-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--released", type=Path, help="a checkout of 68797d0, to time in the same run")
    parser.add_argument("--no-paper", action="store_true", help="do not time the paper's network")
    args = parser.parse_args()
    released = OtherCheckout(args.released) if args.released else None
    report_time("Real T2", read_volume(args.data / "transperineal-case" / "3_needle_t2.nrrd"), released)
    ours = report_time("256 by 256 by 128", liver_with_needle(args.data), released)
    print(f"Peak memory of the process: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
    if args.no_paper:
        return
    tile = paper_tile_seconds()
    print(f"The paper's Swin UNETR: {tile:.1f} s a tile, so {tile * PAPER_TILES:.0f} s for {PAPER_TILES} tiles")
    print(f"NeedleKit's whole pipeline is {tile * PAPER_TILES / ours:.0f} times faster than that network alone")


if __name__ == "__main__":
    main()
