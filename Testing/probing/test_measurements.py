import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from needlekit.errors import InputError
from needlekit.probing.measurements import MAX_POINTS, measurements_from_rows, read_measurements

X = np.arange(8) * 3.0
FORCES = np.array([1.0, 1.02, 1.1, 1.4, 1.35, 1.1, 1.0, 0.98])
DEPTHS = np.linspace(0, 2, 9)


def read(header, rows):
    return measurements_from_rows([header, *rows], "The table")


def curves(depths=DEPTHS):
    return [
        (probe, x, d, force * (d / 2) ** 1.5)
        for probe, (x, force) in enumerate(zip(X, FORCES, strict=True))
        for d in depths
    ]


def test_millinewtons_a_workbook_and_pressing_counted_as_negative_all_read_the_same(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Probing"], ["X (cm)", "Force (mN)"], *zip(X / 10, -1000 * FORCES, strict=True)]:
        book.active.append(row)
    book.save(tmp_path / "forces.xlsx")
    measured = read_measurements(tmp_path / "forces.xlsx")
    assert measured.forces_n == pytest.approx(FORCES)
    assert measured.points_mm[:, 0] == pytest.approx(X)
    assert measured.indentation_mm is None


@pytest.mark.parametrize("arrange", [list, lambda rows: np.random.default_rng(0).permutation(rows).tolist()])
@pytest.mark.parametrize("first", [0, 1])
def test_curves_give_their_peaks_in_any_order_and_with_or_without_numbers(arrange, first):
    measured = read(["probe", "x_mm", "indentation_mm", "force_n"][first:], [row[first:] for row in arrange(curves())])
    assert measured.indentation_mm == 2
    assert measured.forces_n == pytest.approx(FORCES, rel=0.005)


def test_the_way_back_is_left_out_of_a_curve():
    rows = []
    for probe, (x, force) in enumerate(zip(X, FORCES, strict=True)):
        rows += [(probe, x, d, force * (d / 2) ** 1.5) for d in DEPTHS]
        rows += [(probe, x, d, 0.6 * force * (d / 2) ** 1.5) for d in DEPTHS[::-1]]
    assert read(["probe", "x", "indentation", "force"], rows).forces_n == pytest.approx(FORCES, rel=0.005)


def test_a_press_that_stopped_short_is_not_read_as_soft():
    rows = [row for row in curves() if row[0] != 3 or row[2] <= 1.25]
    assert read(["probe", "x", "indentation", "force"], rows).forces_n == pytest.approx(FORCES, rel=0.01)


def test_repeats_are_averaged_and_gaps_and_missed_contacts_are_left_out_and_counted():
    rows = [*zip(X, FORCES, strict=True), (0.1, 1.1), (24, ""), ("n/a", 1), (27, 0.01), (30, 1.0)]
    measured = read(["x_mm", "force_n"], rows)
    assert measured.forces_n == pytest.approx([1.05, *FORCES[1:], 1.0])
    assert [note[-12:] for note in measured.notes] == ["ng value: 2.", "e tissue: 1.", "ve 9 points."]


def test_curves_that_start_from_a_preload_give_their_peaks_at_soft_and_stiff_points_alike():
    rows = [(x, 0.45 + (force - 0.45) * share) for x, force in zip(X, FORCES, strict=True) for share in DEPTHS / 2]
    assert read(["x", "force"], rows).forces_n == pytest.approx(FORCES)


@settings(max_examples=5)
@given(st.integers(0, 99), st.sampled_from([("N", 1), ("mN", 1000)]), st.sampled_from([("mm", 1), ("cm", 0.1)]))
def test_the_order_of_rows_and_the_units_change_nothing(seed, force, length):
    rows = [(length[1] * x, length[1] * depth, force[1] * newtons) for _, x, depth, newtons in curves()]
    header = [f"x ({length[0]})", f"indentation ({length[0]})", f"force ({force[0]})"]
    measured = read(header, np.random.default_rng(seed).permutation(rows).tolist())
    assert np.column_stack([measured.points_mm[:, 0], measured.forces_n]) == pytest.approx(np.c_[X, FORCES], rel=0.005)


def test_thousands_of_points_are_averaged_down():
    points = np.random.default_rng(0).uniform(0, 40, (2500, 2))
    measured = read(["x", "y", "force"], np.column_stack([points, 1 + points[:, 0] / 100]).tolist())
    assert 500 < len(measured.forces_n) <= MAX_POINTS
    assert measured.forces_n == pytest.approx(1 + measured.points_mm[:, 0] / 100)


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        (["x", "force"], list(zip(X[:4], FORCES[:4], strict=True)), "Too few points: 4"),
        (["x", "force"], [(x, 0.5) for x in X], "all the same"),
        (["x", "force"], [(x, 0) for x in X], "all the same"),
        (["x", "force"], [(x, "") for x in X], "no row with both"),
        (["x", "force"], list(zip(X / 1000, FORCES, strict=True)), "millimetres"),
        (["x", "force"], list(zip(X * 1000, FORCES, strict=True)), "Check their unit"),
        (["x", "force"], list(zip(X / 4, FORCES, strict=True)), "may not be millimetres"),
        (["x", "stiffness"], list(zip(X, FORCES, strict=True)), "no column force_n"),
        (["x", "y", "z", "force"], [(x, 0, z, 1 + x + z) for x in X for z in X], "spread along z"),
        (["x", "force", "probe_diameter_mm"], [(x, 1 + x, 2 + (x > 9)) for x in X], "probes of 2 and 3 mm"),
        (["x", "indentation", "force"], [(x + d / 50, d, f) for _, x, d, f in curves()], "Add a probe column"),
    ],
)
def test_unusable_tables_get_a_message_that_names_the_cause(header, rows, message):
    with pytest.raises(InputError, match=message):
        read(header, rows)
