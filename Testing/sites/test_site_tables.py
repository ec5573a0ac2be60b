"""Each patient of a table counts once, however the table is saved, and the page says what was made of it."""

from dataclasses import replace

import numpy as np
import pytest

from needlekit.case_folders import JOURNAL, cases_folder
from needlekit.site.folder import Site
from needlekit.tracks import Track, write_tracks
from sites.test_site_folder import PLAN, counts, keys, past, tracks_of


@pytest.fixture
def learn(command, tmp_path):
    def learned(tracks, *options):
        write_tracks(tmp_path / "tracks.csv", tracks)
        return command.json("site-learn", tmp_path / "tracks.csv", *options)

    return learned


def tips_in_whole_mm(count, seed):
    tips_mm = np.random.default_rng(seed).normal(0, 3, (count, 2)).round()
    return [Track(str(number), "a", np.array([[0, 0, 0], [*tip, 100]])) for number, tip in enumerate(tips_mm)]


@pytest.mark.parametrize("decimals", [1, 2])
def test_a_table_that_was_saved_with_fewer_decimals_is_the_same_table(learn, decimals):
    learn(tracks := list(tracks_of(range(4))))
    result = learn([replace(each, points_mm=each.points_mm.round(decimals)) for each in tracks])
    assert (result["patients"], result["added"]) == (4, 0)


def test_needles_that_agree_by_chance_are_not_one_patient(command, learn, tmp_path):
    first, second = tips_in_whole_mm(30, 0), tips_in_whole_mm(30, 1)
    assert {each.points_mm.tobytes() for each in first} & {each.points_mm.tobytes() for each in second}
    assert counts(learn(first[:20])) == (20, 0, 0, 0)
    assert learn(first)["added"] == 10
    assert counts(learn(second)) == (30, 0, 0, 0)
    assert command.json("site-forget", tmp_path / "tracks.csv", "--case", 7)["removed"] == 1
    assert (counts(learn(second)), len(set(keys()))) == ((0, 0, 29, 1), 59)


def test_a_track_that_was_pasted_twice_counts_once_and_is_listed(command, learn, tmp_path):
    tracks = list(tracks_of(range(3)))
    result = learn([*tracks, replace(tracks[0], name="c"), *(replace(each, case="copy") for each in tracks[2:4])])
    assert (result["patients"], result["needles"]) == (3, 6)
    assert ["same points" in each["cause"] for each in result["left_out"]] == [True] * 3
    assert command.json("site-forget", tmp_path / "tracks.csv", "--case", "copy")["removed"] == 0


def test_two_cases_that_are_joined_count_once(learn):
    learn(tracks := list(tracks_of(range(3))))
    result = learn([replace(each, case="one man", name=str(number)) for number, each in enumerate(tracks[:4])])
    assert (result["patients"], result["needles"]) == (2, 6)


def test_a_table_keeps_the_needle_that_was_stated_for_it(learn):
    (stated,) = learn(tracks_of(range(2)), "--gauge", 14, "--guide", "angled")["setups"]
    (grown,) = learn(tracks_of(range(3)))["setups"]
    assert (grown["patients"], grown["guide_kind"], grown["needle"]) == (3, "angled", stated["needle"])
    assert [each["guide_kind"] for each in learn(tracks_of(range(3)), "--guide", "template")["setups"]] == ["template"]


def test_an_export_is_no_table_of_tracks_and_a_journal_stands_for_its_case(command, tmp_path):
    case = past(1).close()
    command.text("site-learn", cases_folder())
    command.text("site-export", "tracks", "--out", tmp_path / "out")
    assert "export for Bending" in command.refusal("site-learn", tmp_path / "out" / "tracks.csv")
    assert command.json("site-forget", case.path / JOURNAL)["removed"] == 1


def test_the_page_tells_of_a_mistyped_track_and_names_the_model_that_plans_use(command, learn):
    tracks = list(tracks_of(range(6)))
    tracks[3].points_mm[-1, 0] += 30
    assert learn(tracks)["needles"] == 11
    command.text("site-learn", past(1).close().path)
    page = command.text("site-report")
    assert "leaves out 1 needle" in page
    assert "rest on your last 6 patients" in page.splitlines()[0]
    assert "your last 6 patients" in command.json(*PLAN, "--site", Site().path)["basis"]
