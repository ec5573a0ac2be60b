import json

import numpy as np
import pytest
import SimpleITK as sitk

from needlekit.bending.folders import read_cases
from needlekit.bending.image_files import ImageFiles
from needlekit.bending.sources import TrackReader
from needlekit.errors import InputError
from needlekit.markups import write_markups

LINE = np.array([[1.0, 2, 3], [1, 2, 13], [1.5, 2, 23]])


def write_electrodes(folder, name="sub-01_space-ACPC", scale=1.0, outward=False, **sidecar):
    """Four electrodes of 12 contacts that converge on the origin, rows in alphabetical order, and a grid."""
    rows = ["G1\t0\t0\t0\tgrid", "G2\t0\t0\t0\tgrid", "LA13\tn/a\tn/a\tn/a\tdepth"]
    for electrode, direction in {"LA": [-1, 0, 0], "RA": [1, 0, 0], "B'": [0, 1, 0], "C_": [0, -1, 0]}.items():
        for contact in range(1, 13):
            position = scale * np.multiply(direction, 10 + 3.5 * (13 - contact if outward else contact))
            rows.append("\t".join([f"{electrode}{contact}", *map(str, position), "depth"]))
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder / f"{name}_electrodes.tsv").write_text("\n".join(["name\tx\ty\tz\ttype", *sorted(rows)]))
    if sidecar:
        (folder / f"{name}_coordsystem.json").write_text(json.dumps(sidecar))
    return path


@pytest.mark.parametrize(
    "options",
    [{}, {"scale": 1e-3}, {"scale": 1e-3, "iEEGCoordinateUnits": "m"}, {"scale": 0.1, "iEEGCoordinateUnits": "cm"}],
)
def test_bids_electrodes_run_from_the_highest_contact_to_the_first_in_millimetres(tmp_path, options):
    reader = TrackReader()
    tracks = {track.name: track for track in reader.read(write_electrodes(tmp_path, **options))}
    assert "grids or strips, and are not used: 2" in reader.notes[0]
    assert "no position for LA13" in reader.notes[1]
    assert (set(tracks), tracks["RA"].case) == ({"LA", "RA", "B'", "C"}, "sub-01")
    assert tracks["RA"].points_mm[:, 0] == pytest.approx(10 + 3.5 * np.arange(12, 0, -1))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": "sub-01_space-MNI152NLin2009cAsym"}, "template space"),
        ({"iEEGCoordinateSystem": "fsaverage"}, "template space"),
        ({"iEEGCoordinateSystem": "Other", "iEEGCoordinateSystemDescription": "Warped to MNI"}, "template space"),
        ({"iEEGCoordinateUnits": "m"}, "no electrode's spacing in m"),
        ({"iEEGCoordinateUnits": "pixels"}, "pixels"),
        ({"outward": True}, "point out of the head"),
    ],
)
def test_doubtful_bids_electrodes_are_refused(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        TrackReader().read(write_electrodes(tmp_path, **options))


def test_contacts_may_be_numbered_from_the_entry(tmp_path):
    track = TrackReader(first_contact="entry").read(write_electrodes(tmp_path, outward=True))[0]
    assert np.linalg.norm(track.points_mm[[0, -1]], axis=1) == pytest.approx([52, 13.5])


def test_a_bids_data_set_gives_each_subject_once_in_its_own_space(tmp_path):
    for subject in ("sub-01", "sub-02"):
        write_electrodes(tmp_path / subject / "ses-1" / "ieeg", f"{subject}_space-T1w")
        write_electrodes(tmp_path / subject / "ses-1" / "ieeg", f"{subject}_space-MNI305", scale=1.1)
    write_electrodes(tmp_path / "derivatives" / "sub-01")
    (tmp_path / "participants.tsv").write_text("participant_id\nsub-01\n")
    cases = read_cases(tmp_path)
    assert [(case.name, len(case.tracks)) for case in cases] == [("sub-01", 4), ("sub-02", 4)]
    assert np.abs(cases[1].tracks[0].points_mm).max() == 52


def test_markups_in_lps_become_ras_and_unplaced_points_are_left_out(tmp_path):
    points = [{"position": list(point * [-1, -1, 1])} for point in LINE]
    points.append({"position": "", "positionStatus": "undefined"})
    markup = {"type": "Curve", "coordinateSystem": "LPS", "controlPoints": points}
    (tmp_path / "LA.mrk.json").write_text(json.dumps({"markups": [markup]}))
    (track,) = TrackReader().read(tmp_path / "LA.mrk.json")
    assert (track.name, track.points_mm.tolist()) == ("LA", LINE.tolist())


def test_the_localizers_needles_are_read_along_their_paths(tmp_path):
    ends = {"entry_ras": LINE[0].tolist(), "tip_ras": LINE[-1].tolist()}
    results = [{"file": "scans/t2.nii.gz", "needles": [ends | {"curve_ras": LINE.tolist()}, ends]}]
    (tmp_path / "needles.json").write_text(json.dumps(results))
    tracks = TrackReader().read(tmp_path / "needles.json")
    assert [(track.name, len(track.points_mm)) for track in tracks] == [("t2 needle 1", 3), ("t2 needle 2", 2)]


def test_a_folder_pairs_tracks_with_plans_and_lists_what_it_leaves_out(tmp_path):
    write_markups(tmp_path / "p1" / "A.mrk.json", "Curve", LINE)
    write_markups(tmp_path / "p1" / "B.mrk.json", "Curve", LINE[[0, 2, 1]])
    (tmp_path / "p1" / "plans.csv").write_text("track,x,y,z\nA,1,2,3\nA,1,2,23\nZ,0,0,0\nZ,0,0,9\n")
    with pytest.raises(InputError, match='"B" of case "p1" is out of order'):
        read_cases(tmp_path)
    (case,) = read_cases(tmp_path, reader := TrackReader(skip_bad=True))
    assert ([track.name for track in case.tracks], list(case.plans)) == (["A"], ["A"])
    assert ['"B"' in reader.notes[0], '"Z"' in reader.notes[1]] == [True, True]


def test_fibres_read_the_same_from_a_4d_image_as_from_a_vector_image(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(4, 5, 6, 3)).astype(np.float32)
    image = sitk.GetImageFromArray(vectors, isVector=True)
    image.SetOrigin((3, 4, 5))
    image.SetSpacing((1, 2, 3))
    image.SetDirection((0, 1, 0, -1, 0, 0, 0, 0, 1))
    sitk.WriteImage(image, tmp_path / "fibre_directions.nrrd")
    series = sitk.JoinSeries([sitk.VectorIndexSelectionCast(image, axis) for axis in range(3)])
    sitk.WriteImage(series, tmp_path / "dwi_peaks.nii.gz")
    first, second = (ImageFiles.among([path]).load().fibres for path in sorted(tmp_path.iterdir()))
    assert first.peaks.tolist() == second.peaks.tolist() == vectors[..., None, :].tolist()
    assert first.ijk_to_ras == pytest.approx(second.ijk_to_ras, abs=1e-6)
    with pytest.raises(InputError, match="could both be the fibre directions"):
        ImageFiles.among(tmp_path.iterdir())


def test_the_localizers_folders_give_each_needle_once_and_a_markup_may_be_a_plan(tmp_path):
    for shift, scan in enumerate(("first", "second")):
        write_markups(tmp_path / "p1" / scan / "needle-1.mrk.json", "Line", LINE[[0, -1]] + shift)
        write_markups(tmp_path / "p1" / scan / "needle-1-curve.mrk.json", "Curve", LINE + shift)
    write_markups(tmp_path / "p1" / "first" / "needle-1-curve plan.mrk.json", "Line", LINE[:2])
    (case,) = read_cases(tmp_path)
    assert [track.name for track in case.tracks] == ["first/needle-1-curve", "second/needle-1-curve"]
    assert list(case.plans) == ["first/needle-1-curve"]


def test_an_electrode_is_one_whatever_its_letter_case_and_a_contact_is_named_once(tmp_path):
    path = write_electrodes(tmp_path)
    path.write_text(path.read_text().replace("RA1\t", "ra1\t").replace("RA2\t", "ra2\t").replace("RA3\t", "ra3\t"))
    assert [len(track.points_mm) for track in TrackReader().read(path)] == [12] * 4
    path.write_text(path.read_text().replace("ra2\t", "RA01\t"))
    with pytest.raises(InputError, match="earlier contact too"):
        TrackReader().read(path)


def test_a_needle_whose_tip_is_outside_its_scan_is_left_out_and_listed(tmp_path):
    needle = {"entry_ras": LINE[0].tolist(), "tip_ras": LINE[-1].tolist(), "tip_outside": True}
    (tmp_path / "needles.json").write_text(json.dumps([{"file": "t2.nrrd", "needles": [needle]}]))
    with pytest.raises(InputError, match="t2 needle 1 is outside its scan"):
        read_cases(tmp_path / "needles.json")


def test_loose_markups_are_one_patient_and_find_their_plans(tmp_path):
    for shift, name in enumerate(("A", "B", "A plan")):
        write_markups(tmp_path / f"{name}.mrk.json", "Curve", LINE + shift)
    (case,) = read_cases(tmp_path)
    assert ([track.name for track in case.tracks], list(case.plans)) == (["A", "B"], ["A"])


def test_plans_are_followed_before_anything_is_inserted(command, tmp_path):
    (tmp_path / "p1").mkdir()
    (tmp_path / "p1" / "plans.csv").write_text("track,x,y,z\nA,1,2,3\nA,1,2,23\nZ,0,0,0\nZ,0,0,9\n")
    assert [each["track"] for each in command.json("bend", tmp_path, "--plan", "--model", "electrodes")] == ["A", "Z"]
    write_markups(tmp_path / "p1" / "A.mrk.json", "Curve", LINE)
    assert [each["track"] for each in command.json("bend", tmp_path, "--plan", "--model", "electrodes")] == ["A", "Z"]
    write_markups(tmp_path / "p1" / "A plan.mrk.json", "Line", LINE[:2])
    assert "given twice" in command.refusal("bend", tmp_path, "--plan", "--model", "electrodes")


@pytest.mark.parametrize(
    ("kind", "frame", "ras"),
    [
        ("vector", False, [1, 2, 3]),
        ("list", True, [1, 2, 3]),
        ("vector", True, [-1, -2, 3]),
        ("covariant-vector", False, [-1, -2, 3]),
    ],
)
def test_fibres_that_a_file_marks_as_lps_vectors_are_turned_to_ras(tmp_path, kind, frame, ras):
    axes = "(1,0,0) (0,1,0) (0,0,1)"
    header = f"NRRD0005\ntype: float\ndimension: 4\nspace: LPS\nsizes: 3 1 1 2\nspace directions: none {axes}\n"
    header += f"kinds: {kind} domain domain domain\nencoding: ascii\n" + f"measurement frame: {axes}\n" * frame
    (tmp_path / "peaks.nrrd").write_text(f"{header}\n1 2 3 1 2 3\n")
    assert ImageFiles.among([tmp_path / "peaks.nrrd"]).load().fibres.peaks[0, 0, 0, 0].tolist() == ras
