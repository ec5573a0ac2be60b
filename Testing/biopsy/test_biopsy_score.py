import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit

from needlekit.biopsy.men import man_columns, men_of
from needlekit.biopsy.model import SHIPPED, loads_model, shipped_model
from needlekit.biopsy.score import score_man, score_men
from needlekit.biopsy.simulate import invent_men
from needlekit.biopsy.wording import headline, input_rows, option_rows
from needlekit.errors import InputError
from needlekit.tables import table_from_rows

MAN = {"age": 66, "psa": 6.5, "volume": 45, "pirads": 5}
OPTIONS = ("--age", 66, "--psa", 6.5, "--volume", 45)


@given(st.floats(18, 110), st.floats(0.1, 200), st.floats(10, 250), st.integers(3, 5), st.integers(1, 3))
def test_the_shipped_model_never_advises_targeted_only_and_is_coherent(age, psa, volume, pirads, lesions):
    score = score_man(age, psa, volume, pirads, lesions=lesions)
    assert score.recommendation != "targeted-only"
    assert 0 < score.p_missed.lower < score.p_missed.mean < score.p_missed.upper
    assert score.options[1].risk.upper < score.p_missed.upper
    assert score.p_missed.mean < score.p_sb_dominant < 0.5


@given(st.floats(0.2, 20), st.integers(3, 5))
def test_the_advice_is_the_fewest_cores_whose_upper_bound_is_within_the_budget(budget, pirads):
    score = score_man(**MAN | {"pirads": pirads}, budget_percent=budget)
    assert score.cores == min(option.cores for option in score.options if option.risk.upper <= budget / 100)


def test_the_upper_bound_decides_and_not_the_mean():
    score = score_man(**MAN | {"pirads": 4})
    assert score.options[1].risk.mean < 0.02 < score.options[1].risk.upper
    assert (score.recommendation, score.paper_verdict) == ("systematic", "targeted-only")
    assert score_man(**MAN).recommendation == "perilesional"
    assert score_man(**MAN, budget_percent=6).recommendation == "targeted-only"


def test_rings_round_three_lesions_save_nothing():
    assert [score_man(**MAN, lesions=count).recommendation for count in (2, 3)] == ["perilesional", "systematic"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"age": None}, "Age is missing"),
        ({"pirads": None}, "PI-RADS is missing"),
        ({"age": 35}, "Age 35 years is outside"),
        ({"psa": 150}, "PSA 150 ng/mL is outside"),
        ({"psa": 1.5, "volume": 95}, "PSA density"),
        ({"pirads": 2}, "PI-RADS 2 is outside the score"),
    ],
)
def test_a_man_for_whom_the_model_cannot_speak_gets_the_full_scheme_whatever_the_budget(change, reason):
    score = score_man(**MAN | change, budget_percent=20)
    assert score.recommendation == "systematic"
    assert reason in " ".join(score.reasons)
    assert [row[3] for row in option_rows(score)] == ["not shown safe", "not shown safe", "recommended"]
    assert "%" not in headline(score)


def test_contributions_explain_the_difference_between_two_men():
    first, second = score_man(**MAN), score_man(75, 12, 30, 3)
    explained = sum(second.contributions.values()) - sum(first.contributions.values())
    assert explained == pytest.approx(logit(second.p_sb_dominant) - logit(first.p_sb_dominant))


def test_inputs_that_the_model_does_not_use_change_nothing_and_read_unused():
    score = score_man(**MAN, t_stage="cT2a", dre=True, zone="PZ")
    assert score.p_sb_dominant == score_man(**MAN).p_sb_dominant
    assert ("T stage", "T2", "unused") in input_rows(score, shipped_model())


@pytest.mark.parametrize("change", [{"age": -1}, {"psa": math.nan}, {"volume": 0}, {"pirads": 6}, {"pirads": 3.5}])
def test_impossible_values_are_refused(change):
    with pytest.raises(InputError):
        score_man(**MAN | change)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda model: model.update(version=2), "version 2"),
        (lambda model: model.pop("ranges"), "lacks 'ranges'"),
        (lambda model: model["predictor"].update(intercept=math.nan), "not finite"),
        (lambda model: model["predictor"]["slopes"].pop(), "damaged"),
        (lambda model: model["evidence"]["strata"].pop(), "incomplete"),
        (lambda model: model["validation"].update(auc=None), "damaged"),
    ],
)
def test_a_damaged_model_is_refused(damage, message):
    model = json.loads(SHIPPED.read_text())
    damage(model)
    with pytest.raises(InputError, match=message):
        loads_model(json.dumps(model), "model.json")


def test_the_command_scores_one_man(command):
    answer = command.json("score", *OPTIONS, "--pirads", "PI-RADS 5")
    assert answer["p_sb_dominant"] == score_man(**MAN).p_sb_dominant
    assert answer["p_missed_interval"][0] < answer["p_missed"] < answer["p_missed_interval"][1]
    assert answer["recommendation"] == "perilesional"
    assert "AUC" in command.text("score", *OPTIONS, "--pirads", 4)
    assert command.json("score", *OPTIONS, "--pirads", 1)["p_missed"] is None


def test_the_command_refuses_what_it_cannot_use(command, tmp_path):
    assert "--age" in command.refusal("score")
    assert "budget" in command.refusal("score", *OPTIONS, "--pirads", 4, "--budget", 0.02)
    assert "not both" in command.refusal("score", tmp_path / "men.csv", "--age", 60)


def test_a_clinics_table_gives_a_row_for_every_man(command, tmp_path):
    path = tmp_path / "men.csv"
    path.write_text(
        "Biopsies 2024\n\nID;AGE;PSA (ng/ml);Prostate volume [ml];PI-RADS\n"
        "=A1;66;6,5;45;PI-RADS 5\n;;;;\nB;66;<0.1;45;5\nC;66;;45;5\nD;66;6,5;45;2\nE;66;>20;45;5\n"
    )
    rows = command.json("score", path, "--out", tmp_path / "scores.csv")
    assert [(row["row"], row["patient"]) for row in rows] == [(4, "=A1"), (6, "B"), (7, "C"), (8, "D"), (9, "E")]
    assert [row["recommendation"] for row in rows] == ["perilesional", *["systematic"] * 4]
    assert rows[0]["p_sb_dominant"] == pytest.approx(score_man(**MAN).p_sb_dominant)
    assert "only as a limit" in rows[4]["reasons"][0]
    assert '"\'=A1"' in (tmp_path / "scores.csv").read_text("utf-8-sig")
    assert "replace" in command.refusal("score", path, "--out", path)


def test_an_impossible_value_names_its_row_and_column(command, tmp_path):
    (tmp_path / "men.csv").write_text("age,psa,volume,pirads\n66,6,45,4\n660,6,45,4\n")
    assert 'row 3, column "age": "660" is outside 18 to 110' in command.refusal("score", tmp_path / "men.csv")


@given(st.permutations(range(6)), st.sampled_from([("cc", 1), ("mL", 1), ("mm3", 1000)]))
def test_the_order_of_the_men_and_the_unit_of_volume_change_no_score(order, unit):
    inputs = invent_men(6, np.random.default_rng(0))[:, :4]
    rows = [["age", "psa", f"volume ({unit[0]})", "pirads"], *(inputs[order] * (1, 1, unit[1], 1)).tolist()]
    scores = score_men(men_of(table_from_rows(rows, man_columns(()), "The table")))
    for score, man in zip(scores, inputs[order], strict=True):
        alone = score_man(*man)
        assert (score.recommendation, score.p_sb_dominant) == (alone.recommendation, pytest.approx(alone.p_sb_dominant))


@pytest.mark.parametrize("scores", ["5,3", "3; 5", "PI-RADS 5 and PI-RADS 3", "5.0, 3.0", "3, 2, 5"])
def test_a_list_of_scores_is_a_man_with_several_lesions(command, tmp_path, scores):
    (tmp_path / "men.csv").write_text(f'patient_age,psa,prostate_volume,lesion_PIRADS\n70,9.1,52,"{scores}"\n')
    man = ("score", "--age", 70, "--psa", 9.1, "--volume", 52, "--pirads")
    expected = command.json(*man, 5, "--lesions", 2)["options"]
    assert (
        command.json("score", tmp_path / "men.csv")[0]["options"] == command.json(*man, scores)["options"] == expected
    )


def test_a_row_a_lesion_is_scored_as_the_whole_man(command, tmp_path):
    (tmp_path / "men.csv").write_text("id,age,psa,volume,Lesion PI-RADS\n1,70,9,52,3\n1,70,9,52,5\n1,72,11,52,4\n")
    first, second, later = command.json("score", tmp_path / "men.csv")
    assert first["options"] == second["options"]
    assert [first["recommendation"], first["options"][0]["cores"], later["options"][0]["cores"]] == [
        "perilesional",
        8,
        4,
    ]


def test_the_eaus_option_is_quoted_beside_the_advice_and_does_not_change_it(command):
    man = ("score", "--age", 66, "--psa", 6.5, "--volume", 45, "--pirads")
    answer = command.json(*man, 4)
    assert (answer["recommendation"], answer["eau"]["option"]) == ("systematic", "perilesional")
    assert "Quoted from the EAU" in command.text(*man, 4)
    assert command.json(*man, 3)["eau"] is None


def test_merged_cells_join_a_mans_lesions_and_a_column_for_each_is_refused(command, tmp_path):
    (path := tmp_path / "men.csv").write_text("patient,age,psa,volume,pirads\nA,66,6.5,45,5\n,,,,4\n\n,,,,4\nB,,,,5\n")
    *his, stray = command.json("score", path)
    assert [each["recommendation"] for each in his] == ["systematic"] * 3 and stray["p_missed"] is None
    path.write_text("patient,age,psa,volume,PI-RADS,PI-RADS 2\nA,66,6.5,45,5,4\n")
    assert '"PI-RADS 2" looks like the score of another lesion' in command.refusal("score", path)


@pytest.mark.parametrize("heading", ["pirads", "Max PI-RADS"])
@pytest.mark.parametrize("again", ["a1,66,6.5,45", "A1,,,"])
def test_one_man_gets_one_answer_under_any_heading(command, tmp_path, heading, again):
    rows = f"A1,66,6.5,45,5\nB,66,6.5,45,5\n{again},4\n{again},4\n"
    (tmp_path / "men.csv").write_text(f"Patient ID,age,psa,volume,{heading}\n{rows}")
    first, other, *rest = (each["options"] for each in command.json("score", tmp_path / "men.csv"))
    man = ("score", "--age", 66, "--psa", 6.5, "--volume", 45, "--pirads")
    assert [first, *rest] == [command.json(*man, "5,4,4")["options"]] * 3
    assert other == command.json(*man, 5)["options"]
