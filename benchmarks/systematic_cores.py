"""Where the systematic cores lie in each real gland that has zones: python benchmarks/systematic_cores.py DATA"""

import sys
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist

from needlekit.biopsy.cores import place_cores
from needlekit.biopsy.gland import find_gland
from needlekit.biopsy.systematic import CORE_LENGTH_MM, PATTERNS
from needlekit.cli.output import columns
from needlekit.planning.segmentation_files import read_anatomy

ALONG_CORE_MM = np.linspace(-0.5, 0.5, 37)[:, None] * [0, 0, CORE_LENGTH_MM]
HEADER = ("Mask", "Scheme", "Centred in PZ", "Length in PZ", "Cores with no PZ", "Closest pair (mm)")


def main(data: Path) -> None:
    rows = []
    for path in sorted(data.glob("*/*_zones*")):
        others = {3: "urethra", 4: "anterior stroma"} if "urethra" in path.name else {}
        anatomy = read_anatomy([path], [{1: "PZ", 2: "TZ"} | others])
        for scheme in PATTERNS:
            points_ras = place_cores(scheme, find_gland(anatomy)).points_ras
            centred = anatomy.contains("PZ", points_ras).sum()
            shares = anatomy.contains("PZ", points_ras[:, None] + ALONG_CORE_MM).mean(axis=1)
            closest_mm = pdist(points_ras).min()
            rows.append((path.name, scheme, centred, f"{shares.mean():.0%}", (shares == 0).sum(), f"{closest_mm:.1f}"))
    print(columns(HEADER, rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
