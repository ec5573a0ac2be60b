"""The scenes that 68797d0 saved open as cases. Other scenes of that version are made from them by hand."""

import json
from pathlib import Path

import numpy as np
import pytest

slicer = pytest.importorskip("slicer")

from needlekit.errors import InputError  # noqa: E402
from needlekit.planning.forecast.error_model import Sharing  # noqa: E402
from needlekit.procedure.current_case import case_of  # noqa: E402
from needlekit.procedure.doubts import doubt_on_aims  # noqa: E402
from needlekit.procedure.journal import parse_journal  # noqa: E402
from needlekit.procedure.needles import Stage, propose, stage_of  # noqa: E402
from needlekit.procedure.owner import Procedure  # noqa: E402
from needlekit.procedure.placed_guide import pose_of  # noqa: E402
from needlekit.procedure.printing.identity import footer  # noqa: E402
from needlekit.procedure.printing.report import write_report  # noqa: E402
from needlekit.procedure.printing.tables import needle_rows  # noqa: E402
from needlekit.procedure.view import last_known, today, today_scan  # noqa: E402
from needlekit.scene.case_binding import CaseBinding  # noqa: E402
from needlekit.scene.outputs import ROLE_ATTRIBUTE, parameter_node  # noqa: E402
from needlekit.scene.released_scenes import before_import, released_case  # noqa: E402

FILES = Path(__file__).with_name("files")
EXPECTED = json.loads((FILES / "expected.json").read_text(encoding="utf-8"))


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("NEEDLEKIT_DEVICES", str(tmp_path / "site"))
    scene, application = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
    application.SetMRMLScene(scene)
    logics = []
    for name in ("Volumes", "Markups", "SegmentationsModule"):
        logics.append(getattr(slicer, f"vtkSlicer{name}Logic")())
        logics[-1].SetMRMLApplicationLogic(application)
        logics[-1].SetMRMLScene(scene)

    def load(name="procedure.mrb"):
        scene.SetURL(slicer.vtkMRMLScene.UnpackSlicerDataBundle(str(FILES / name), str(tmp_path)))
        scene.Import()
        return scene

    yield load
    logics.clear()


def opened(scene):
    return released_case(scene, list(scene.GetNodes()))


def edit_json(scene, name, edit):
    follow = parameter_node(scene, "Follow")
    content = json.loads(follow.GetParameter(name))
    edit(content)
    follow.SetParameter(name, json.dumps(content))


def assert_rows(state, expected):
    rows = [{key: "" if row[key] is None else str(row[key]) for key in expected[0]} for row in needle_rows(state)]
    assert rows == expected


def assert_targets(view, expected):
    assert [(each.name, each.hole) for each in view.targets] == [(e["name"], e["own_hole"]) for e in expected]
    np.testing.assert_allclose([each.centre_ras for each in view.targets], [e["ras"] for e in expected], atol=1e-3)


@pytest.mark.parametrize("name", ["procedure.mrb", "procedure-site.mrb"])
def test_a_procedure_opens_whole(load, name):
    scene, expected = load(name), EXPECTED[name]
    procedure = opened(scene)
    journal = list(procedure.journal)
    assert CaseBinding(scene, procedure).read(takes_scans=True) == []
    assert procedure.journal == journal
    assert opened(scene) is None
    assert not [node.GetName() for node in scene.GetNodes() if node.GetAttribute(ROLE_ATTRIBUTE)]

    state = Procedure(*parse_journal(procedure.text.encode(), "")).state
    assert_rows(state, expected["record"])
    assert_targets(today(state), expected["targets"])
    np.testing.assert_allclose(pose_of(state).frame_to_ras, expected["frame_to_ras"], atol=1e-6)
    np.testing.assert_allclose(state.links[0].motion, expected["gland_motion"])
    assert {key: getattr(state.equipment.gun, key) for key in expected["gun"]} == expected["gun"]
    assert {key: today(state).tissues[key].preset for key in expected["tissues"]} == expected["tissues"]
    assert state.target(state.selected).target.name == expected["selected"]
    scan, marked = today_scan(state), expected["marked_needle"]
    assert (scan.name, stage_of(state, scan.id).name.lower()) == (marked["scan"], marked["stage"])
    assert propose(state, scan.id).hole == marked["hole"]
    np.testing.assert_allclose(state.marks[scan.id].path_ras[[0, -1]], marked["ends_ras"], atol=1e-3)
    assert len(case_of(today(state)).needles) == len(expected["record"])
    assert doubt_on_aims(state) == ""
    assert not any(entry.time for entry in journal)
    assert footer(state) == "ID PRACTICE · date not recorded"


@pytest.mark.parametrize(("typed_mm", "skin_mm"), [(14, 0), (2, 2), (35, 35)])
def test_a_typed_skin_changes_only_if_it_was_measured_from_the_operators_face(load, typed_mm, skin_mm):
    scene = load()
    parameter_node(scene, "Template").SetParameter("skin_mm", str(typed_mm))
    assert opened(scene).state.aiming.skin_mm == skin_mm


def test_a_landmark_stays_a_landmark(load):
    state, expected = opened(load("procedure-site.mrb")).state, EXPECTED["procedure-site.mrb"]
    np.testing.assert_allclose(state.aiming.skin_ras, expected["skin_landmark_ras"][0], atol=1e-3)
    assert case_of(today(state)).skin_mm == pytest.approx(expected["skin_mm"], abs=1e-3)


def test_rows_outlive_their_scans_targets_and_template(load):
    scene = load()
    scene.RemoveNode(scene.GetFirstNodeByName("5: needle 1"))
    scene.GetFirstNodeByName("Target_1").RemoveNthControlPoint(0)
    edit_json(scene, "record", lambda record: record["insertions"][0].update(template="Another"))
    state = opened(scene).state
    assert_rows(state, EXPECTED["procedure.mrb"]["record"])
    assert [each.name for each in today(state).targets] == ["Lesion", "Right base"]
    assert len(case_of(today(state)).needles) == 1


def test_scans_and_targets_that_share_a_name_keep_their_own_rows(load):
    scene = load()
    volumes = [scene.GetFirstNodeByName(name) for name in ("5: needle 1", "6: needle 2", "7: needle 3")]
    for node in volumes:
        node.SetName("needle")
    for index in range(2):
        scene.GetFirstNodeByName("Target_1").SetNthControlPointLabel(index, "Lesion")
    edit_json(scene, "record", lambda record: [e.update(scan="needle", target="Lesion") for e in record["insertions"]])
    procedure = opened(scene)
    state = procedure.state
    assert [row.target_id for row in state.insertions] == [each.id for each in state.targets[:2]]
    for row, node in zip(state.insertions, volumes, strict=False):
        np.testing.assert_array_equal(procedure.volume(row.scan_id).voxels, slicer.util.arrayFromVolume(node))


def test_a_shift_that_was_not_yet_accepted_still_waits(load):
    scene, motion = load(), np.eye(4)
    motion[0, 3] = 6
    waiting = {"planning_to_scan": motion.tolist(), "shift_ras": [6, 0, 0], "match": 0.9}
    edit_json(scene, "sight", lambda content: content["sight"].update(motion=waiting))
    state = opened(scene).state
    assert today(state).targets == []
    assert stage_of(state, today_scan(state).id) is Stage.PENDING
    assert_targets(last_known(state, today_scan(state).id), EXPECTED["procedure.mrb"]["targets"])


def test_a_list_that_was_placed_after_the_gland_moved_is_not_moved_again(load):
    scene = load()
    points = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    points.AddControlPoint([1, 2, 3], "Late")
    parameter_node(scene, "Plan").SetNodeReferenceID("targets", points.GetID())
    late = {"name": "Late", "own_hole": None, "ras": [1, 2, 3]}
    assert_targets(today(opened(scene).state), [*EXPECTED["procedure.mrb"]["targets"], late])


def test_a_desk_scene_takes_no_scans(load):
    state, expected = opened(load("results.mrb")).state, EXPECTED["results.mrb"]
    assert state.scans == ()
    assert state.clinical == {"age": "66", "psa": "6,5", "pirads": "5"}
    settings = state.settings
    assert (settings.mechanics.needle.diameter_mm, settings.bevel_direction_deg, settings.samples) == (1.6, 90, 300)
    points = [each for each in today(state).targets if not each.shape]
    np.testing.assert_allclose([e.centre_ras for e in points], expected["Plan"]["points_ras"]["Cores"], atol=1e-3)
    assert [each.is_systematic for each in points] == [False] + [True] * 5
    assert state.selected == points[0].id


def test_a_damaged_record_is_refused_and_stays_in_the_scene(load):
    scene = load()
    edit_json(scene, "record", lambda record: record["insertions"][1].pop("needle"))
    nodes = list(scene.GetNodes())
    with pytest.raises(InputError, match="damaged"):
        opened(scene)
    assert list(scene.GetNodes()) == nodes


def test_the_present_tabs_do_not_pass_for_a_loaded_scenes(load):
    scene = load("results.mrb")
    before_import(scene)
    assert released_case(scene, []) is None


def test_settings_the_finder_the_folder_and_an_unticked_segmentation_carry_over(load, tmp_path):
    scene = load()
    for name, value in {"bevel_choice": "3", "share_is_known": "True", "overshoot_mm": "4.5"}.items():
        parameter_node(scene, "Holes").SetParameter(name, value)
    parameter_node(scene, "Follow").SetParameter("folder", str(tmp_path))
    parameter_node(scene, "Template").SetParameter("throw_mm", "20.0")
    parameter_node(scene, "Tissues").SetParameter("segmentations.len", "0")
    finder = parameter_node(scene, "FindNeedle")
    finder.SetAttribute("NeedleKit.FormatVersion", "1")
    finder.SetParameter("model", "own-finder")
    state = opened(scene).state
    aiming, gun = state.aiming, state.equipment.gun
    assert (aiming.bevel, aiming.sharing, aiming.accuracy.artefact_overshoot_mm) == (90, Sharing(0.5), 4.5)
    assert (state.watch.folder, state.equipment.finder) == (str(tmp_path), "own-finder")
    assert (gun.throw_mm, gun.confirmed) == (20, False)
    assert [each.is_used for each in state.segmentations] == [False]
    assert_rows(state, EXPECTED["procedure.mrb"]["record"])


def test_the_report_invents_no_date_and_needs_no_deleted_scan(load, tmp_path):
    scene = load()
    scene.RemoveNode(scene.GetFirstNodeByName("5: needle 1"))
    page = write_report(opened(scene), tmp_path / "report").with_suffix(".html").read_text(encoding="utf-8")
    assert "date not recorded" in page
    assert "5: needle 1" in page
