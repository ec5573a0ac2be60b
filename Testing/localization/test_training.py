import numpy as np
import pytest
import torch

from localization.scans import ENTRY, TIP, distance, tube_scan
from needlekit.errors import InputError
from needlekit.localization.cases import Label, LabelledScan, read_cases, save_case
from needlekit.localization.confidence import EVIDENCE
from needlekit.localization.features import FEATURES
from needlekit.localization.grids import from_scaled
from needlekit.localization.model import SHIPPED, fastest_file, read_manifest
from needlekit.localization.networks import build
from needlekit.localization.scoring import dice
from needlekit.localization.simulation.backgrounds import as_background
from needlekit.localization.simulation.scenes import random_scene
from needlekit.localization.training import runs, storage
from needlekit.localization.training.augmentation import augment
from needlekit.localization.training.calibration import Outcome, fit_calibration, fit_weights
from needlekit.localization.training.loop import Schedule, Trainer, read_checkpoint, weights_in
from needlekit.volume import Volume, write_volume

NEEDLE = [Label(np.array([ENTRY, TIP]))]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    for seed, subject in enumerate(["A", "<b>", " a"]):
        save_case(folder, tube_scan([ENTRY, TIP], seed=seed), NEEDLE, subject)
    return folder


def test_augmented_labels_stay_on_the_needle(cases):
    rng, case = np.random.default_rng(0), read_cases(cases)[0]
    pieces = [piece for piece in (augment(case, rng) for _ in range(8)) if piece.needles]
    assert len(pieces) > 4
    for piece in pieces:
        cells = tuple(np.rint(piece.volume.to_ijk(piece.needles[0].path_ras[2:-2])).astype(int).T[::-1])
        assert piece.mask[cells].mean() > 0.9
        assert np.median(piece.volume.voxels[cells]) < 0.3


@pytest.mark.parametrize("zoom", [1, 2])
def test_a_case_with_no_mask_gets_a_tube_as_wide_as_its_void(zoom, tmp_path):
    scan = tube_scan([ENTRY, TIP])
    larger = Volume(scan.voxels, np.diag([zoom, zoom, zoom, 1]) @ scan.ijk_to_ras)
    save_case(tmp_path, larger, [Label(zoom * np.array([ENTRY, TIP]))], "A")
    assert dice(read_cases(tmp_path)[0].mask, scan.voxels < 225) > 0.85


def test_cases_of_any_pixel_size_fill_one_batch():
    rng = np.random.default_rng(0)
    scans = [tube_scan(shape=(5, 60, 60), spacing=(size, size, 3)) for size in np.arange(0.6, 2.4, 0.07)]
    cases = [augment(LabelledScan(scan, [], scan.voxels < 0), rng) for scan in scans]
    cases += [random_scene([as_background(scans[-1])], (5, 64, 64), rng) for _ in range(30)]
    assert {from_scaled(case.volume).coarse.voxels.shape for case in cases} == {(5, 64, 64)}


def test_saving_a_scan_again_replaces_its_labels(command, tmp_path):
    write_volume(tmp_path / "scan.nrrd", tube_scan())
    start = ("save-case", tmp_path / "scan.nrrd", "--subject", "S1", "--out", tmp_path / "cases")
    command.text(*start, "--no-needle")
    command.text(*start, "--needle", *ENTRY, *TIP)
    assert "lies in the scan" in command.refusal(*start, "--needle", 500, 0, 0, 600, 0, 0)
    (case,) = read_cases(tmp_path / "cases")
    assert case.needles[0].path_ras[-1] == pytest.approx(TIP)
    assert "two or more subjects" in command.refusal("train", tmp_path / "cases", "--out", tmp_path / "model")


def test_fine_tuning_leaves_each_subject_out_and_gives_a_model_that_loads(command, cases, tmp_path):
    report = command.json("train", cases, "--out", tmp_path, "--steps", 2)
    assert [(row["subject"], row["found"]) for row in report["after"]] == [("<b>", 1), ("a", 2)]
    assert all(row["dice"] > 0.6 and row["tip_mm"] < 2.5 and row["axis_degrees"] < 2 for row in report["after"])
    assert "&lt;b&gt;" in (tmp_path / "validation.html").read_text(encoding="utf-8")
    assert fastest_file(tmp_path / "finder.onnx", read_manifest(tmp_path)).stem == "finder-8bit"
    scan = next(cases.rglob("scan.nrrd"))
    tuned, shipped = (command.json("localize", scan, *more)[0]["needles"][0] for more in (["--model", tmp_path], []))
    assert 0 < distance(tuned["tip_ras"], shipped["tip_ras"]) < 2


@pytest.mark.parametrize(
    "devices",
    [("cpu", "cpu"), *(pytest.param(pair, marks=pytest.mark.cuda) for pair in (("cpu", "cuda"), ("cuda", "cpu")))],
    ids="-".join,
)
def test_an_interrupted_run_resumes_with_its_weights_and_optimizer(devices, cases, tmp_path):
    case, path = read_cases(cases)[0], tmp_path / "run.safetensors"

    def trainer(device=devices[1]):
        return Trainer(build(), lambda rng, _: [augment(case, rng)], Schedule(2), device)

    first, second = trainer(devices[0]), trainer()
    first.advance()
    first.save(path, "these cases")
    second.load(path, "these cases")
    torch.testing.assert_close(second.networks.state_dict(), first.networks.state_dict(), check_device=False)
    for resumed, original in zip(second.optimizers, first.optimizers, strict=True):
        torch.testing.assert_close(resumed.state_dict()["state"], original.state_dict()["state"], check_device=False)
    told = []
    trainer().run(path, "these cases", lambda share, _: told.append(share))
    assert told == [1.0]
    with pytest.raises(InputError, match="other cases"):
        trainer().run(path, "others")


def test_training_on_simulation_resumes_only_the_same_run(tmp_path, monkeypatch):
    for patient in ("training", "ProstateX-0004"):
        write_volume(tmp_path / f"{patient}_t2.nrrd", tube_scan())
    monkeypatch.setattr(storage, "write_model", lambda *_: None)  # Exporting the graphs is slow.

    def steps_taken(**settings):
        told = []
        runs.train_on_simulation(
            [tmp_path],
            tmp_path / "out",
            steps=1,
            calibration_scenes=0,
            progress=lambda *said: told.append(said),
            **settings,
        )
        return len(told) - 1

    assert [steps_taken(**settings) for settings in ({}, {}, {"seed": 1}, {"base": SHIPPED})] == [1, 0, 1, 1]


def test_training_on_simulation_gives_the_mean_of_its_late_weights(tmp_path, monkeypatch):
    for patient in ("training", "ProstateX-0004"):
        write_volume(tmp_path / f"{patient}_t2.nrrd", tube_scan())
    written = []
    monkeypatch.setattr(storage, "write_model", lambda _, networks, *more: written.append(networks.state_dict()))
    monkeypatch.setattr(runs, "AVERAGED_AT", (0.5, 1))
    runs.train_on_simulation([tmp_path], tmp_path / "out", steps=2, calibration_scenes=0)
    first, last = (weights_in(read_checkpoint(path)[1]) for path in sorted(tmp_path.rglob("*.safetensors")))
    name = "finder.body.head.weight"
    assert not torch.equal(first[name], last[name])
    torch.testing.assert_close(written[0][name], (first[name] + last[name]) / 2)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("slices", [2, 3, 5])
def test_half_precision_gradients_match_full_precision(slices, device):
    torch.manual_seed(0)
    finder, image, gradients = build()["finder"].to(device), torch.randn(2, slices, 80, 80, FEATURES).to(device), []
    for half in (False, True):
        with torch.autocast(device, torch.bfloat16, enabled=half):
            loss = finder(image).square().mean()
        gradients.append(torch.autograd.grad(loss, list(finder.parameters())))
    assert all((full - half).norm() < 0.2 * full.norm() for full, half in zip(*gradients, strict=True))


def test_calibration_recovers_known_odds():
    rng = np.random.default_rng(0)
    evidence = rng.normal(size=(4000, 2))
    right = rng.random(4000) < 1 / (1 + np.exp(-(evidence @ [1.5, -0.7] + 0.4)))
    results = [Outcome("wide", *pair) for pair in zip(evidence, right, strict=True)]
    assert fit_weights(results, np.zeros(3), 5) == pytest.approx([1.5, -0.7, 0.4], abs=0.15)
    assert fit_weights(results, np.array([1, 0.5, 0]), 5)[1] > 0


def test_calibration_leaves_false_needles_in_at_most_one_needle_free_volume_in_a_hundred():
    evidence = np.random.default_rng(0).normal(size=(600, len(EVIDENCE)))
    results = [Outcome("wide", row, row[0] > 0) for row in evidence[:300]]
    needle_free = [[Outcome("wide", row, False)] for row in evidence[300:]]

    def reported(calibration):
        return sum(calibration.logit(one.evidence, "wide") >= 0 for (one,) in needle_free)

    assert reported(fit_calibration(results, [])) > 100
    assert 0 < reported(fit_calibration(results, needle_free)) <= 3
