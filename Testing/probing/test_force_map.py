from dataclasses import replace

import numpy as np
import pytest

from needlekit.probing import force_map
from needlekit.probing.analysis import analyse
from needlekit.probing.simulate import grid_points, simulate

GRID = grid_points(7, 6, 6.0)


@pytest.mark.parametrize("factor", [1e-3, 1, 1e3])
def test_each_point_is_in_one_band_whose_label_holds_its_force(factor):
    measured = simulate(GRID)
    analysis = analyse(replace(measured, forces_n=factor * measured.forces_n))
    bands = force_map.force_bands(analysis)
    assert len(bands) == force_map.MAX_BANDS and (sum(bands.values()) == 1).all()
    for label, mask in bands.items():
        lower, upper = map(float, label.split()[::2])
        assert (np.abs(analysis.measured_n[mask] - (lower + upper) / 2) < upper - lower).all()


def test_noise_alone_gets_few_bands_and_no_ring_and_saturated_presses_are_marked():
    analysis = replace(analyse(simulate(GRID, [], noise=0.03, trend=0)), saturated_mm=np.array([[1.0, 2.0]]))
    columns = force_map.force_map_columns(analysis)
    assert len(force_map.force_bands(analysis)) <= 3 and force_map.NODULE_HEADING not in columns
    assert (columns[force_map.X_HEADING][-1], columns[force_map.SATURATED_HEADING][-1]) == (1, 2)
