import numpy as np
import pytest

from needlekit.errors import InputError
from needlekit.procedure.catalog import device_files
from needlekit.procedure.frame import load_frame
from needlekit.procedure.frame_scan import generate_frame_scan
from needlekit.procedure.template import load_template
from needlekit.registration.pose import rigid
from needlekit.volume import write_volume

TEXT = """A frame of six rods, invented for these tests

(Start point, End point)
Fiducial 1: ((45.5,-25,-25), (45.5,-25,25))
Fiducial 2: ((45.5,-25,25) , (45.5,25,-25))
Fiducial 3: ((45.5,25,-25), (45.5,25,25)
Fiducial 4: ((-45.5,25,-25), (-45.5,25,25))
Fiducial 5: ((-45.5,25,25), (-45.5,-25,-25))
Fiducial 6: ((-45.5,-25,-25), (-45.5,-25,25))

Side 1 origin: (45.5,25,-25)
Template origin: (10, -0.762, 24.505)
Horizontal offset: 4.0
Vertical offset: 6
Horizontal labels: (A,B,C)
Vertical labels: (1, 2)
Worksheet horizontal offset 1: 11.1
Grid coordinate order: (Horizontal, Vertical)"""


def saved(folder, text=TEXT):
    (folder / "zframe009.txt").write_text(text, encoding="utf-8", newline="")
    return folder / "zframe009.txt"


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT.replace("\n", " \r\n").upper()])
def test_one_file_gives_the_rods_and_the_holes(tmp_path, text):
    frame, template = load_frame(saved(tmp_path, text)), load_template(saved(tmp_path, text))
    assert frame.rods_mm.shape == (6, 2, 3)
    assert frame.rods_mm[2].tolist() == [[45.5, 25, -25], [45.5, 25, 25]]
    assert frame.face_centre_mm == pytest.approx([6, -3.762, 24.505])
    assert template.labels == ["A,1", "B,1", "C,1", "A,2", "B,2", "C,2"]
    assert template.faces_mm[template.index("C, 2")] == pytest.approx([2, -6.762, 24.505])


def test_a_stated_thickness_moves_the_exits_alone(tmp_path):
    template = load_template(saved(tmp_path, TEXT + "\nTemplate thickness: 12"))
    assert (template.faces_mm[0, 2], template.exits_mm[0, 2]) == pytest.approx((24.505, 36.505))


def test_holes_of_the_brigham_template_get_its_plate(tmp_path):
    lines = ["Template origin: (35, 25, 30)", "Horizontal offset: 5", "Vertical offset: 5"]
    lines += ["Horizontal labels: (-7,-6)", "Vertical labels: (A,B)", "Grid coordinate order: (Vertical, Horizontal)"]
    template, brigham = load_template(saved(tmp_path, "\n".join(lines))), load_template()
    assert template.exits_mm[template.index("B,-6")] == pytest.approx(brigham.exits_mm[brigham.index("B,-6")])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("(45.5,25,25)\n", "(45.5,25)\n", '"Fiducial 3" needs 6 numbers'),
        ("offset: 4.0", "offset: 4,5", '"Horizontal offset" needs one number'),
        ("Fiducial 4", "Fiducial 3", "twice"),
        ("Vertical labels", "Labels", 'lacks the line "Vertical labels:"'),
        ("(A,B,C)", "(A,,C)", "value is missing"),
        ("(Horizontal, V", "(Across, V", "Horizontal or Vertical"),
    ],
)
def test_a_faulty_line_is_named(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        load_frame(saved(tmp_path, TEXT.replace(old, new)))


def test_a_file_in_one_site_folder_serves_both_commands(tmp_path, monkeypatch, command):
    (tmp_path / "frames").mkdir()
    (tmp_path / "frames/notes.txt").write_text("Bought in: March")
    pose = rigid(np.zeros(3), np.array([3.0, 10, -100]))
    write_volume(tmp_path / "scan.nrrd", generate_frame_scan(load_frame(saved(tmp_path / "frames")), pose))
    monkeypatch.setenv("NEEDLEKIT_DEVICES", str(tmp_path))
    assert list(device_files("templates")) == ["brigham", "grid", "zframe009"]
    answer = command.json("zframe", tmp_path / "scan.nrrd", "--frame", "zframe009", "--out", tmp_path / "pose.tfm")
    assert np.array(answer["frame_to_ras"]) == pytest.approx(pose, abs=0.2)
    assert load_template("zframe009").labels[0] == "A,1"
