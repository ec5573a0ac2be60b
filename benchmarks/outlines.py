"""Automatic outlines against experts, on the patients set aside: python benchmarks/outlines.py DATA [--peer PYTHON]

PYTHON is that of an environment of its own, with lavlab-taps.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from needlekit.anatomy.outlining.pipeline import outline
from needlekit.anatomy.outlining.results import LABELS, Outlines
from needlekit.anatomy.outlining.training.cases import FOREIGN_SCANS, expert_mask
from needlekit.anatomy.roles import Role
from needlekit.arrays import Array
from needlekit.cli.output import columns
from needlekit.errors import InputError
from needlekit.held_out import TEST_PATIENTS
from needlekit.resampling import resample_onto
from needlekit.volume import Volume, read_volume, write_volume

GLAND_LABELS = [LABELS[role] for role in (Role.PERIPHERAL_ZONE, Role.TRANSITION_ZONE, Role.URETHRA)]
OTHER_SCANS = (
    "*/*_cor.*",
    "backgrounds/*_sag.*",
    "*/*gre3d*",
    "*/*vibe*",
    "zframe/*.nrrd",
    "*/1_zframe.*",
    "needle-scans/*.n*",
)
# Its imports are not timed. It gets as many threads as NeedleKit has.
PEER_SCRIPT = """
import os, sys, time, onnxruntime
from taps.inference import segment
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))
onnxruntime.SessionOptions = lambda: options
started = time.process_time()
segment(sys.argv[1], sys.argv[2], None, "cpu", exact=True)
print(time.process_time() - started)
"""


@dataclass(frozen=True, eq=False)
class Overlap:
    dice: float
    volume_error: float
    distances_mm: Array
    """From each point of either boundary to the other boundary."""


def dice(first: Array, second: Array) -> float:
    return 2 * float((first & second).sum()) / float(first.sum() + second.sum())


def overlap(found: Array, truth: Array, scan: Volume) -> Overlap:
    box = ndimage.find_objects((found | truth).view(np.uint8))[0]
    edges = [mask[box] & ~ndimage.binary_erosion(mask[box]) for mask in (found, truth)]
    to_edges = [ndimage.distance_transform_edt(~edge, scan.spacing_mm[::-1]) for edge in edges]
    distances_mm = np.concatenate([to_edges[0][edges[1]], to_edges[1][edges[0]]])
    return Overlap(dice(found, truth), found.sum() / truth.sum() - 1, distances_mm)


def timed_outline(scan: Volume) -> tuple[Outlines, float]:
    started = time.process_time()
    return outline(scan), time.process_time() - started


def run_peer(python: Path, scan: Volume) -> tuple[Array, float]:
    with tempfile.TemporaryDirectory() as folder:
        image, mask = Path(folder) / "scan.nii.gz", Path(folder) / "gland.nii.gz"
        write_volume(image, scan)
        finished = subprocess.run([python, "-c", PEER_SCRIPT, image, mask], capture_output=True, text=True)
        if finished.returncode:
            sys.exit(finished.stderr)
        return resample_onto(read_volume(mask), scan, nearest=True).voxels > 0, float(finished.stdout.split()[-1])


def test_patients(data: Path, peer: Path | None, peer_patients: int) -> None:
    overlaps: dict[str, list[Overlap]] = {"gland": [], Role.PERIPHERAL_ZONE: [], Role.TRANSITION_ZONE: []}
    with_peer = TEST_PATIENTS[:: len(TEST_PATIENTS) // peer_patients][:peer_patients]
    for name in TEST_PATIENTS:
        scan = read_volume(data / "prostates" / f"{name}_t2.nrrd")
        outlines, seconds = timed_outline(scan)
        gland, zones = (expert_mask(data, name, kind, scan) for kind in ("gland", "zones"))
        assert gland is not None
        overlaps["gland"].append(result := overlap(np.isin(outlines.labels.voxels, GLAND_LABELS), gland > 0, scan))
        line = f"{name}: Dice {result.dice:.3f}, volume {result.volume_error:+.0%}, {seconds:.2f} s of CPU"
        if zones is not None:
            for label, role in enumerate((Role.PERIPHERAL_ZONE, Role.TRANSITION_ZONE), 1):
                overlaps[role].append(overlap(outlines.labels.voxels == LABELS[role], zones == label, scan))
        if peer and name in with_peer:
            mask, peer_seconds = run_peer(peer, scan)
            line += (
                f"; lavlab-taps {dice(mask, gland > 0):.3f}, {peer_seconds:.0f} s ({peer_seconds / seconds:.0f} times)"
            )
        print(line, *outlines.warnings, flush=True)
    rows = []
    for organ, results in overlaps.items():
        dices, distances_mm = [each.dice for each in results], np.concatenate([each.distances_mm for each in results])
        volume_error = np.median([abs(each.volume_error) for each in results])
        errors_mm = f"{np.sqrt(np.mean(distances_mm**2)):.1f}", f"{np.percentile(distances_mm, 95):.1f}"
        rows.append(
            (organ, len(dices), f"{np.mean(dices):.3f}", f"{min(dices):.3f}", f"{volume_error:.1%}", *errors_mm)
        )
    print(columns(("", "Patients", "Mean Dice", "Lowest", "Median volume error", "RMS mm", "95% mm"), rows))


def transperineal_case(data: Path) -> None:
    for name in ("2_planning_t2", "3_needle_t2"):
        outlines, seconds = timed_outline(read_volume(data / "transperineal-case" / f"{name}.nrrd"))
        print(f"{name}: gland {outlines.gland_cc:.1f} cc, {seconds:.2f} s of CPU", *outlines.warnings)


def other_scans(data: Path) -> None:
    paths = sorted({path for pattern in OTHER_SCANS for path in data.glob(pattern)})
    refused = 0
    for path in paths:
        try:
            print(f"Not refused: {path.name}", *outline(read_volume(path)).warnings)
        except InputError:
            refused += 1
    print(
        f"Refused {refused} of {len(paths)} scans that are no axial prostate T2; {len(FOREIGN_SCANS)} were trained on"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", type=Path, metavar="PYTHON")
    parser.add_argument("--peer-patients", type=int, default=3)
    args = parser.parse_args()
    outline(read_volume(args.data / "transperineal-case" / "3_needle_t2.nrrd"))  # To warm up.
    transperineal_case(args.data)
    test_patients(args.data, args.peer, args.peer_patients)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
    other_scans(args.data)


if __name__ == "__main__":
    main()
