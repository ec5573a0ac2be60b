import json

import numpy as np
import pytest

from needlekit.errors import InputError
from needlekit.procedure.template import PlacedTemplate, load_template, template_in_scene
from needlekit.registration.pose import rigid

ROWS = ['"A",-1,5.5,25,30,5.5,25,50,170', '"A",0,0,25,30,0,25,50,170', '"B",0,0,20,30,0,22,50,150']


def test_the_brigham_holes_are_where_the_drawing_puts_them():
    template = load_template("Brigham")
    assert len(template.labels) == 210
    assert template.faces_mm[template.index("e, −2")] == pytest.approx([10, 5, 30])
    assert template.exits_mm[template.index("N,7")] == pytest.approx([-35, -40, 50])


def test_the_general_grid_has_letters_as_columns():
    template = load_template("grid")
    assert template.exits_mm[template.index("G,7")] == pytest.approx([0, 0, 0])
    assert template.exits_mm[template.index("H,7")] == pytest.approx([-5, 0, 0])


def test_the_real_needle_is_nearest_to_the_hole_that_it_went_through():
    placed = PlacedTemplate(load_template(), rigid(np.zeros(3), np.array([-5.4, 23.8, -117.4])))
    point_ras = np.array([15.0, 4.0, 36.0])
    line = placed.line_through(point_ras)
    assert line.label == "J,-4"
    assert line.to_local(point_ras) == pytest.approx([0.2, -0.4, 103.4])
    assert line.depth_mm(point_ras) == pytest.approx(123.4)


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(['"Site template"', *ROWS]),
        "\r\n".join(["\ufeffSite template,,,,,,,,", "", *ROWS, ",,,,,,,,"]),
        "\n".join(["Site template", *(row.replace(",", ";").replace(".", ",") for row in ROWS)]),
        "\n".join(ROWS),
    ],
)
def test_slicetracker_files_load_as_they_are_saved(tmp_path, text):
    (tmp_path / "site.csv").write_text(text, encoding="utf-8")
    template = load_template(tmp_path / "site.csv")
    assert template.labels == ["A,-1", "A,0", "B,0"]
    assert template.faces_mm[0] == pytest.approx([5.5, 25, 30])
    assert template.exits_mm[0] == pytest.approx([5.5, 25, 50])
    assert template.directions[2] == pytest.approx(np.array([0, 2, 20]) / np.hypot(2, 20))
    assert template.max_depths_mm.tolist() == [170, 170, 150]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["title", ROWS[0].replace("5.5", "x", 1), ROWS[1]], "row 2"),
        (["title", ROWS[0], ROWS[1][:-4]], "row 3"),
        (["title", ROWS[0], ROWS[0]], "same label"),
        (["title", "A,0,0,25,50,0,25,30,170"], r"along \+z"),
        (["title"], "no rows"),
    ],
)
def test_a_faulty_template_is_refused_by_its_cause(tmp_path, rows, cause):
    (tmp_path / "site.csv").write_text("\n".join(rows))
    with pytest.raises(InputError, match=cause):
        load_template(tmp_path / "site.csv")


def depth_and_thickness(template, label):
    hole = template.index(label)
    return PlacedTemplate(template, np.eye(4)).lines[hole].depth_mm(np.array([0, 0, 150.0])), template.lengths_mm[hole]


@pytest.mark.parametrize(("first_hole_mm", "expected"), [([35, 25, 30], (120, 20)), ([12, 7, 42], (108, 0))])
def test_version_1_files_and_scenes_keep_their_depths(tmp_path, first_hole_mm, expected):
    grid = {"rows": ["A"], "columns": [1, 2], "row_step_mm": [0, -5, 0], "column_step_mm": [-5, 0, 0]}
    site = {"format": "needlekit.template", "version": 1, "first_hole_mm": first_hole_mm, "max_depth_mm": 160, **grid}
    (tmp_path / "site.json").write_text(json.dumps(site))
    holes = {"labels": ["A,1"], "exits_mm": [first_hole_mm], "directions": [[0, 0, 1]], "max_depths_mm": [160]}
    scene = json.dumps({"format": "needlekit.holes", "version": 1, "name": "Site", **holes})
    for template in (load_template(tmp_path / "site.json"), template_in_scene(scene)):
        assert depth_and_thickness(template, "A,1") == pytest.approx(expected)
        assert template.max_depths_mm[0] == 160


@pytest.mark.parametrize(("second_z", "thickness_mm"), [(54, 12), (242, 0)])
def test_a_slicetracker_depth_counts_from_the_first_point_wherever_the_second_is(tmp_path, second_z, thickness_mm):
    (tmp_path / "site.csv").write_text(f"Site\nA,1,12,7,42,12,7,{second_z},170")
    assert depth_and_thickness(load_template(tmp_path / "site.csv"), "A,1") == pytest.approx((108, thickness_mm))
