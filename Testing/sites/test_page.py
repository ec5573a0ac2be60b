"""How a site is doing."""

from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.stats import binomtest

from needlekit.case_folders import cases_folder
from needlekit.procedure import actions, needles
from needlekit.site import performance
from needlekit.site.folder import Site
from needlekit.site.history import Identity, LogEntry, changing_history
from needlekit.site.outcomes import NeedleOutcome, case_outcomes
from needlekit.site.page import site_page
from sites.past import Past, assert_says_nothing_of_anyone, path_with


def test_a_plan_is_judged_once_by_the_scan_nearest_its_depth(tmp_path):
    case = Past(tmp_path, 1).needle((12, 0), chance=0.4)
    case.needle(path=path_with((1, 0), 108), chance=0.7).needle((1, 0), same=True).fire().fire()
    case.needle(path=path_with((0, 0), 108), chance=0.9)
    case.needle((5, 0))
    other_hole = needles.Placement(case.target, "F,-1")
    case.do(needles.accept(case.state, case.state.insertions[-1].scan_id, other_hole))
    missed, hit, given_up, unplanned = case_outcomes(case.state)
    assert [each.number for each in (missed, hit, given_up, unplanned)] == [1, 2, 3, 4]
    assert (missed.stated, hit.stated, given_up.stated, unplanned.stated) == (0.4, 0.7, 0.9, None)
    assert [missed.sampled, hit.sampled, given_up.sampled] == pytest.approx([0, 1, 0], abs=0.05)
    assert [missed.miss_mm, hit.miss_mm] == pytest.approx([12, 1], abs=0.3)
    assert performance.effort([case_outcomes(case.state)]).ratio == 4
    case.do(*(actions.StrikeCore(core.id) for core in case.state.cores))
    assert performance.effort([case_outcomes(case.state)]) is None


@pytest.mark.parametrize(("hits", "count"), [(0, 4), (7, 20), (9, 9), (1, 1)])
def test_with_one_needle_a_patient_the_interval_is_the_exact_binomial_one(hits, count):
    interval = performance.share_interval((np.arange(count) < hits).astype(float), np.ones(count))
    assert interval == pytest.approx(tuple(binomtest(hits, count).proportion_ci()), abs=0.01)


@pytest.mark.parametrize("patients", [5, 20])
def test_the_interval_holds_though_a_patients_needles_hit_or_miss_together(patients):
    rng, held = np.random.default_rng(0), []
    for _ in range(600):
        counts = rng.integers(1, 8, patients)
        low, high = performance.share_interval(rng.binomial(counts, rng.beta(0.6, 0.4, patients)), counts)
        held.append(low <= 0.6 <= high)
    assert 0.93 <= np.mean(held) < 1


@pytest.mark.parametrize(("stated", "warning"), [(0.5, ""), (0.9, "too high: 90%, where 50%"), (0.1, "too low")])
def test_the_page_warns_only_where_the_chances_have_not_come_true(stated, warning):
    with changing_history(Site()) as history:
        outcomes = ([NeedleOutcome(1, 3.0, stated, number % 2, True), NeedleOutcome(2, None)] for number in range(44))
        history.put([LogEntry(Identity(str(n)), "case", (), own) for n, own in enumerate(outcomes)])
    page = site_page(Site())
    assert [warning in each for each in page.warnings if "chances" in each] == [True] * bool(warning)
    assert page.sections["chances"].rows[0] == ["First", "44", f"{stated:.0%}", "50% (34% to 66%)"]
    assert page.sections["effort"].sentence.startswith("2.0: 44 of 88")
    dots = {name: ElementTree.fromstring(e.chart).findall("{*}circle") for name, e in page.sections.items()}
    assert {name: len(own) for name, own in dots.items()} == {"chances": 1, "misses": 44, "effort": 44}


def test_the_page_of_a_new_site_and_of_one_with_cases(command, tmp_path):
    assert "No needles have been learned from" in command.text("site-report", "--out", tmp_path / "new.html")
    cases = [Past(cases_folder() / str(n), n).needle((9, n)).needle((1, 0)).fire().close() for n in range(3)]
    command.text("site-learn", cases_folder())
    report = command.json("site-report", "--out", tmp_path / "page.html")
    came_true = [(each["needles"], each["stated"], round(each["sampled"])) for each in report["chances"]]
    assert came_true == [("First", pytest.approx(0.6), 0), ("Second", pytest.approx(0.6), 1)]
    assert report["insertions_a_core"]["ratio"] == 2
    assert (tmp_path / "page.html").read_text().count("image/svg+xml") == 3
    assert_says_nothing_of_anyone(tmp_path / "page.html", *cases)
    assert report["cases"][0]["key"] in command.text("site-report", "--list")
    assert ".html" in command.refusal("site-report", "--out", Site().needle_log)
