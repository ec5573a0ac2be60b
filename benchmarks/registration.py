"""Deformable registration beside the usual B-spline recipe, on real scans under known warps.

python benchmarks/registration.py DATA_FOLDER [one] [separate] [unwarped] [coil] [case] [others] [needle]

With no part named, all are run. Times are CPU seconds.
"""

import sys
import time
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

import numpy as np
import registration_cases as cases
import SimpleITK as sitk
from registration_cases import Pair

from needlekit.arrays import Array, transform_points
from needlekit.errors import InputError
from needlekit.registration.deformable import register
from needlekit.registration.extent import points_ras
from needlekit.registration.gland import GlandRegion, register_gland
from needlekit.registration.warp import Warp

SEPARATE_PATIENTS = ("ProstateX-0217", "ProstateX-0227")
FLIP = np.array([-1.0, -1.0, 1.0])


def bspline_recipe(pair: Pair) -> Array:
    """Mutual information, rigid and then a coarse B-spline, after SliceTracker's use of BRAINSFit.

    As there, it is given the gland's region in both scans. It starts from their true centres.
    """
    fixed, moving = (
        sitk.Cast(scan.cropped(points, margin_mm).to_sitk(), sitk.sitkFloat32)
        for scan, points, margin_mm in ((pair.earlier, pair.earlier_ras, 5), (pair.today, pair.today_ras, 25))
    )
    start, end = pair.earlier_ras.mean(axis=0) * FLIP, pair.today_ras.mean(axis=0) * FLIP
    pose = sitk.Euler3DTransform(start.tolist(), 0, 0, 0, (end - start).tolist())
    spline = sitk.BSplineTransformInitializer(fixed, [3, 3, 3])
    for transform in (pose, spline):
        method = sitk.ImageRegistrationMethod()
        method.SetMetricAsMattesMutualInformation(50)
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(min(1, 10_000 / fixed.GetNumberOfPixels()), seed=1)
        method.SetInterpolator(sitk.sitkLinear)
        if transform is pose:
            method.SetOptimizerAsRegularStepGradientDescent(2, 0.01, 100, gradientMagnitudeTolerance=1e-8)
            method.SetOptimizerScalesFromPhysicalShift()
        else:
            method.SetOptimizerAsLBFGSB(numberOfIterations=30, lowerBound=-15, upperBound=15)
            method.SetMovingInitialTransform(pose)
        method.SetInitialTransform(transform)
        method.Execute(fixed, moving)
    return FLIP * [pose.TransformPoint(spline.TransformPoint(point)) for point in (pair.earlier_ras * FLIP).tolist()]


def rigid_gland(pair: Pair) -> Array:
    motion = register_gland(pair.earlier, pair.today, GlandRegion.around(pair.earlier_ras))
    return transform_points(motion.planning_to_scan, pair.earlier_ras)


def least_volume_ratio(warp: Warp) -> float:
    """By finite differences, at a random place in each cell of the whole field."""
    points = points_ras(warp.errors).reshape(-1, 3)
    points += np.random.default_rng(0).uniform(-3, 3, points.shape)
    moved = warp.carry_back(points)
    return float(
        np.linalg.det(np.stack([warp.carry_back(points + step) - moved for step in np.eye(3) / 10], 1) * 10).min()
    )


def spread(distances_mm: Array) -> str:
    return "median {:.2f} mm, 95% within {:.2f} mm".format(*np.percentile(distances_mm, [50, 95]))


def compare(title: str, pairs: Iterable[Pair], peer: Callable[[Pair], Array] = bspline_recipe) -> None:
    warps: list[tuple[Warp, Pair]] = []

    def deformable(pair: Pair) -> Array:
        warps.append((register(pair.earlier, pair.today), pair))
        return warps[-1][0].carry(pair.earlier_ras)

    pairs = list(pairs)
    print(f"{title}, {len(pairs)} pairs")
    for method in (peer, deformable):
        misses, seconds = [], []
        for pair in pairs:
            started = time.process_time()
            try:
                misses.append(np.linalg.norm(method(pair) - pair.today_ras, axis=1))
                seconds.append(time.process_time() - started)
            except InputError as error:
                print(f"  {method.__name__} refused {pair.name}: {error}")
        print(
            f"  {method.__name__:15} {spread(np.concatenate(misses))}, worst pair's median "
            f"{max(map(np.median, misses)):.2f} mm, {np.median(seconds):.1f} s (at most {max(seconds):.1f})"
        )
    stated = [warp.error95_mm(pair.earlier_ras) for warp, pair in warps]
    held = [miss <= error for miss, error in zip(misses, stated, strict=True)]
    print(
        f"  stated error: {spread(np.concatenate(stated))}; holds for {np.concatenate(held).mean():.1%} "
        f"({min(map(np.mean, held)):.0%} in the worst pair)\n"
        f"  least correlation {min(warp.match for warp, _ in warps):.2f}, "
        f"least volume ratio {min(least_volume_ratio(warp) for warp, _ in warps):.2f}",
        flush=True,
    )


def one(data: Path) -> None:
    compare("One acquisition", cases.one_acquisition(data, cases.patients(data, held_out=True)))


def separate(data: Path) -> None:
    pairs = [pair for name in SEPARATE_PATIENTS for pair in cases.separate_acquisitions(data, name, range(2, 6))]
    compare("Separate acquisitions", pairs)


def unwarped(data: Path) -> None:
    """How far apart the separate acquisitions lie before any warp. If that is real, two routes to it agree."""
    for name in SEPARATE_PATIENTS:
        scans, middle = cases.three_planes(data, name)
        points = cases.ellipsoid_points(middle, np.random.default_rng(0))
        warps = {plane: register(scans[plane], scans["tra"]) for plane in ("cor", "sag")}
        for plane, warp in warps.items():
            rigidly = rigid_gland(Pair(name, scans[plane], scans["tra"], points, points))
            print(
                f"{name} {plane}, unwarped: {spread(np.linalg.norm(warp.carry(points) - points, axis=1))}; "
                f"by the rigid registration of the gland: {spread(np.linalg.norm(rigidly - points, axis=1))}"
            )
        by_sagittal = warps["sag"].carry(register(scans["cor"], scans["sag"]).carry(points))
        print(
            f"  directly or by the sagittal: {spread(np.linalg.norm(by_sagittal - warps['cor'].carry(points), axis=1))}"
        )


def coil(data: Path) -> None:
    names = cases.patients(data, held_out=True, coil=False)
    compare("An earlier scan with a simulated endorectal coil", cases.one_acquisition(data, names, coil=True))


def case(data: Path) -> None:
    planning, needle = cases.real_case(data)
    points = cases.ellipsoid_points(cases.CASE_GLAND_RAS, np.random.default_rng(0))
    there, back = register(planning, needle), register(needle, planning)
    carried = there.carry(points)
    rigidly = rigid_gland(Pair("", planning, needle, points, points))
    print(f"The transperineal case. {there.sentence} The correlation is {there.match:.2f}.")
    print(f"  there and back: {spread(np.linalg.norm(back.carry(carried) - points, axis=1))}")
    print(f"  from the rigid registration of the gland: {spread(np.linalg.norm(carried - rigidly, axis=1))}")


def others(data: Path) -> None:
    """Neighbours in the list mostly share a hospital and a scanner, and so look most alike."""
    names = cases.patients(data, held_out=True)
    pairs = [pair for gap in (1, 2, 3) for pair in zip(names, names[gap:], strict=False)]
    refusals = []
    for earlier, today in pairs:
        try:
            register(cases.scan_of(data, earlier), cases.scan_of(data, today))
        except InputError as error:
            refusals.append(str(error))
    print(f"Another man's scan: {len(refusals)} of {len(pairs)} refused. The nearest: {max(refusals)}")


def needle(data: Path) -> None:
    for dent_mm in (0, 2, 5):
        pairs = cases.needle_scans(data, cases.patients(data, held_out=True)[::2], dent_mm)
        compare(f"A needle scan whose gland slid, and is dented by {dent_mm} mm", pairs, rigid_gland)
        separate_pairs = (cases.separate_acquisitions(data, name, range(1, 2), dent_mm) for name in SEPARATE_PATIENTS)
        compare("The same, on separate acquisitions", chain(*separate_pairs), rigid_gland)


if __name__ == "__main__":
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    parts = {part.__name__: part for part in (one, separate, unwarped, coil, case, others, needle)}
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]))
