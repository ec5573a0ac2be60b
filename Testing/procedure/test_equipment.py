from dataclasses import replace

import pytest

from needlekit.deflection.needle import Mechanics, Needle
from needlekit.errors import InputError
from needlekit.intake.patients import Patient
from needlekit.planning.gun import Gun
from needlekit.planning.settings import PlanSettings
from needlekit.procedure import actions
from needlekit.procedure.catalog import SITE_FOLDER_VARIABLE
from needlekit.procedure.state import Watch
from needlekit.site.equipment import SiteSetup, remember_setup, remembered_setup
from procedure import tiny


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    monkeypatch.setenv(SITE_FOLDER_VARIABLE, str(tmp_path / "site"))
    return tmp_path / "site"


def test_a_new_site_has_no_gun_until_it_is_asked():
    assert remembered_setup().new_procedure().state.equipment.gun is None


def test_the_next_case_has_the_equipment_to_confirm_and_nothing_of_the_last_patient(site):
    gun, needle = Gun(19, confirmed=True, kind="semi-automatic"), Needle(length_mm=150)
    last, planning = tiny.ready(gun=gun)
    tiny.add_target(last, planning, name="Left apex")
    template = last.state.equipment.template.with_plate(12)
    last.do(
        actions.SetEquipment({"template": template, "scans_stylet_out": True, "finder": str(site.parent)}),
        actions.Configure(PlanSettings(Mechanics(needle))),
        actions.WatchFolder(Watch("incoming", 5.0)),
    )
    remember_setup(SiteSetup.of(last.state))
    state = remembered_setup().new_procedure().state
    assert tiny.plain(state.equipment) == tiny.plain(replace(last.state.equipment, gun=replace(gun, confirmed=False)))
    assert (state.settings.mechanics.needle, remembered_setup().watched_folder) == (needle, "incoming")
    assert (state.patient, state.targets, state.scans) == (Patient(), (), ())
    assert not any(word in (site / "equipment.json").read_text() for word in ("Left apex", "incoming"))


@pytest.mark.parametrize(
    ("old", "new"), [('"Gun"', '"Cannon"'), ("19", "190"), ('"needle"', '"pin"'), ("}", ""), ('"eA', '"AA')]
)
def test_a_damaged_file_is_named(site, old, new):
    remember_setup(SiteSetup.of(tiny.ready(gun=Gun(19))[0].state))
    path = site / "equipment.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=r"equipment\.json"):
        remembered_setup()


def test_a_change_of_gun_leaves_the_needle_that_another_program_has_stored_meanwhile():
    before = remembered_setup()
    remember_setup(replace(before, needle=Needle(bevel_deg=20)), before)
    remember_setup(replace(before, equipment=replace(before.equipment, gun=Gun(19))), before)
    assert (remembered_setup().needle.bevel_deg, remembered_setup().equipment.gun.throw_mm) == (20, 19)
