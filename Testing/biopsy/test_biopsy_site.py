import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from needlekit.biopsy.men import Men
from needlekit.biopsy.model import read_model, shipped_model
from needlekit.biopsy.score import score_man, score_men
from needlekit.biopsy.simulate import MISSED_SHARE, invent_men, true_chance, write_invented_cohort
from needlekit.biopsy.site import CohortFindings


def train(cohort, folder, *options):
    """In a process of its own, since other tests load torch into this one, which XGBoost on macOS cannot bear."""
    arguments = ["score-train", cohort, "--out", folder, "--repeats", 1, "--json", *options]
    result = subprocess.run([sys.executable, "-m", "needlekit.cli", *map(str, arguments)], capture_output=True)
    assert result.returncode == 0, result.stderr
    answer = json.loads(result.stdout)
    return CohortFindings(answer["summary"], answer["warnings"], answer, Path(answer["report"]), Path(answer["model"]))


def trained(folder, count, signal, missing_share):
    write_invented_cohort(folder / "cohort.csv", count, signal, missing_share)
    return train(folder / "cohort.csv", folder, "--name", "<b>Ours</b>")


@pytest.fixture(scope="module")
def with_signal(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("signal"), 2000, 1.0, 0.0)


def fresh_scores(model):
    inputs = invent_men(3000, np.random.default_rng(99))
    return inputs, score_men(Men(inputs, [""] * 3000, list(range(3000)), np.ones(3000), [""] * 3000), model)


def test_real_signal_is_found_and_clears_men_who_truly_are_at_low_risk(with_signal):
    nested = with_signal.figures["nested"]
    assert nested["NeedleKit"]["auc"][0] > max(0.78, nested["Logistic regression"]["auc"][0])
    inputs, scores = fresh_scores(read_model(with_signal.model))
    cleared = np.array([score.recommendation == "targeted-only" for score in scores])
    assert 0.2 < cleared.mean() < 0.8
    assert (MISSED_SHARE * true_chance(inputs, 1.0))[cleared].mean() < 0.02


def test_the_report_has_the_papers_whole_method_and_keeps_text_as_text(with_signal):
    page = with_signal.report.read_text("utf-8")
    for part in ("Adjusted p", "Rubin", "grid search", "SHAP", "Omit for PI-RADS 5", "Omit at random", "Cores saved"):
        assert part in page
    assert page.count("<img") == 4
    assert "&lt;b&gt;Ours" in page
    assert "<b>" not in page


def test_an_input_that_a_sites_model_uses_must_be_given(with_signal):
    score = score_man(75, 4, 35, 5, model=read_model(with_signal.model))
    assert (score.recommendation, score.reasons[0]) == ("systematic", "T stage is missing.")


def test_pure_noise_is_reported_as_such_and_does_not_drive_the_advice(tmp_path):
    findings = trained(tmp_path, 400, 0.0, 0.05)
    assert "no better than chance" in findings.summary
    scores = [score for score in fresh_scores(read_model(findings.model))[1] if score.supported]
    assert len({score.p_missed for score in scores}) == 3
    assert all(score.recommendation != "targeted-only" for score in scores)


def test_validation_on_fresh_men_confirms_a_good_model_and_condemns_it_elsewhere(with_signal, command, tmp_path):
    write_invented_cohort(tmp_path / "alike.csv", 800, 1.0, 0.01, seed=5)
    alike = command.json("score-validate", tmp_path / "alike.csv", "--model", with_signal.model)
    assert (alike["has_signal"], alike["risks_exceeded"]) == (True, False)
    write_invented_cohort(tmp_path / "other.csv", 800, -1.0, seed=5)
    printed = command.text("score-validate", tmp_path / "other.csv", "--out", tmp_path / "report.html")
    assert "Do not follow this model here" in printed
    assert "Do not follow this model here" in (tmp_path / "report.html").read_text("utf-8")


def test_a_models_own_cohort_does_not_pass_for_a_validation(with_signal, command):
    cohort = with_signal.model.with_name("cohort.csv")
    assert command.text("score-validate", cohort, "--model", with_signal.model).startswith("This is no validation")


def test_the_tcia_sheet_trains_as_it_is_though_it_has_no_age_or_pirads(command, tmp_path):
    rng, book = np.random.default_rng(0), openpyxl.Workbook()
    book.active.append(
        [
            *("PSA (ng/mL)", "Primary Gleason", "Secondary Gleason", "Prostate Volume (CC)", "Core Label"),
            *("Series Instance UID (US)", "Series Instance UID (MRI)", "Patient Number"),
        ]
    )
    for biopsy in range(80):
        psa, volume = rng.uniform(3, 12), rng.uniform(25, 80)
        for core, label in enumerate(["LEFT APEX"] * 6 + ["TARGET OR PRIOR POSITIVE"] * (biopsy < 79)):
            gleason = [3, 4] if core == 0 and biopsy % 4 == 0 else [None, None]
            book.active.append([psa, *gleason, volume, label, f"1.3.6.{biopsy}", "1.3.7", f"Man-{biopsy % 70}"])
    book.save(sheet := tmp_path / "TCIA-Biopsy-Data.xlsx")
    answer = train(sheet, tmp_path).figures
    assert (answer["biopsies"], answer["men"], answer["missed"]) == (79, 70, 20)
    assert answer["left_out"] == [{"row": 555, "cause": "no targeted cores"}]
    assert answer["features"] == ["psa", "volume", "psad"]
    score = command.json("score", "--psa", 6, "--volume", 50, "--pirads", 5, "--model", answer["model"], "--budget", 20)
    assert (score["recommendation"], score["reasons"][0][:20]) == ("systematic", "The evidence is thin")
    assert "no Age or PI-RADS" in command.refusal("score-validate", sheet)


def test_a_cohort_that_is_too_small_is_refused_and_nothing_is_written(command, tmp_path):
    write_invented_cohort(tmp_path / "few.csv", 40, 1.0)
    assert "at least 50" in command.refusal("score-train", tmp_path / "few.csv", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_on_macos_xgboost_is_not_loaded_beside_torch(tmp_path):
    """In a Python of its own, since another test may have loaded XGBoost already."""
    write_invented_cohort(tmp_path / "ours.csv", 200, 1.0)
    code = (
        "import sys, needlekit.biopsy.site_training; from needlekit.cli.main import main\n"
        "sys.platform, sys.modules['torch'] = 'darwin', None\n"
        "print(main(['score-train', 'ours.csv', '--out', '.']), 'xgboost' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert "loaded torch" in done.stderr
    assert done.stdout.split() == ["2", "False"]


def test_the_shipped_model_is_what_the_real_biopsies_give(real_data, tmp_path):
    rates = ("--sb-dominant-rate", 14, "--missed-rate", 3)
    findings = train(real_data / "biopsy/biopsies.csv", tmp_path, *rates, "--cores", real_data / "biopsy/cores.csv")
    again, shipped = (json.loads(model.dumps()) for model in (read_model(findings.model), shipped_model()))
    assert (again["evidence"], again["ranges"]) == (shipped["evidence"], shipped["ranges"])
    assert again["predictor"]["slopes"] == pytest.approx(shipped["predictor"]["slopes"])
    assert again["predictor"]["intercept"] == pytest.approx(shipped["predictor"]["intercept"])
