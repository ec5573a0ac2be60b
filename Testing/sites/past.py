"""Past procedures with stated needles, plans and pathology, on tiny scans."""

import re
from dataclasses import replace

import numpy as np

from needlekit.anatomy.body_surface import BodySurface
from needlekit.planning.gun import Gun
from needlekit.procedure import actions, needles
from needlekit.procedure.aiming import Aim
from needlekit.procedure.owner import Procedure
from needlekit.procedure.placed_guide import guide_of
from needlekit.procedure.record import Pathology
from needlekit.procedure.state import DrawnTarget, Link, Mark, Pose, ScannedSkin, new_id
from needlekit.procedure.targets import Target
from procedure import tiny
from procedure.patients import series

TARGET_RAS = np.array([0.0, 0.0, 140.0])
"""On the line of a hole. Needles leave the plate at S = 50, and the skin is at S = 60."""
SECRETS = ("Quixote", "Alonso", "MRN", "1951", "2026", "Dulcinea", "Panza")
PATTERNS = {1: (3, 3), 2: (3, 4), 3: (4, 3), 4: (4, 4), 5: (4, 5)}


def path_with(miss_mm, tip_s=133.5):
    """It bends away from the hole's line, and passes the target this far aside."""
    depths = np.linspace(96, tip_s, 20)
    share = (depths - 60) / (TARGET_RAS[2] - 60)
    return np.column_stack([np.outer(0.8 * share + 0.2 * share**2, miss_mm), depths])


class Past:
    def __init__(self, folder, number, day=None, **tags):
        """Patient `number`, who came on that day of 2026 unless `day` gives another."""
        date = (np.datetime64("2026-01-01") + (number if day is None else day)).astype(str).replace("-", "")
        named = {
            "patient_id": f"MRN{number:04}",
            "patient_name": "Quixote^Alonso",
            "birth_date": f"{1951 - number}0102",
        }
        self._tags, self._date, self._rng = named | tags, date, np.random.default_rng([number, int(date)])
        self.procedure, self.path = Procedure.new(), folder
        self.procedure.keep_in(folder)
        frame, planning = self._receive("COVER TEMPLATE"), self._receive("COVER PROSTATE")
        self.do(actions.FrameFitted(frame, Pose(np.eye(4), 0.5, 0.2)), actions.CheckFrame())
        self.do(actions.SetEquipment({"gun": Gun(confirmed=True)}), actions.OutliningTried(planning, ""))
        self.do(actions.Describe(operator="Panza"), actions.Configure(aiming=replace(self.state.aiming, skin_mm=10)))
        self.planning, self.target = planning, tiny.add_target(self.procedure, planning, TARGET_RAS, "Dulcinea")

    @property
    def state(self):
        return self.procedure.state

    def do(self, *given):
        self.procedure.do(*given)
        return self

    def _receive(self, description, scan=None):
        number = len(self.state.scans) + 1
        tags = replace(series(number, description, **self._tags), acquired=f"{self._date}09{number:02}00")
        scan = scan or replace(tiny.scan(), voxels=self._rng.integers(1, 255, (16, 20, 20), np.uint8))
        return self.procedure.receive(tags, scan).id

    def needle(self, miss_mm=(1, 0), chance=0.6, path=None, scan=None, same=False, replayed=False, **mark):
        """Through the hole that points at the target, as was planned. A replay has no plan, and guesses the hole."""
        guide, path = guide_of(self.state), path_with(miss_mm) if path is None else path
        line = guide.line_between([0, 0, 60], TARGET_RAS) if self.state.is_freehand else guide.line_through(TARGET_RAS)
        if not replayed:
            depth_mm = line.depth_mm(path[-1]) if self.state.is_freehand else 101.5
            self.do(actions.AimsShown({self.target: Aim(line, depth_mm, None, chance, {})}))
        scan_id = self._receive("needle", scan)
        link = Link(self.planning, scan_id, np.eye(4), "Unmoved.", True)
        self.do(actions.NeedleSearched(scan_id, Mark(path, **{"found": 1} | mark)), actions.LinkFound(link))
        placement = None if replayed else needles.Placement(self.target, line.label, same_insertion=same)
        row = needles.accept(self.state, scan_id, placement).insertion
        return self.do(actions.AcceptNeedle(replace(row, needle=replace(row.needle, is_replayed=replayed))))

    def freehand(self):
        skin = ScannedSkin(BodySurface(np.array([[0, 0, 60.0]]), np.array([[0, 0, -1.0]])), is_checked=True)
        self.do(actions.SetEquipment({"guide_kind": "freehand"}), actions.SkinFound(self.planning, skin))
        return self.do(actions.ConfirmScan(self.planning))

    def fire(self):
        return self.do(needles.core_from_needle(self.procedure, self.state.insertions[-1].scan_id))

    def cores(self, targeted=(2,), systematic=(0,) * 6, scheme="systematic", **clinical):
        """With these grade groups. None is a result that has not come."""
        planned = [
            DrawnTarget(Target(new_id(), TARGET_RAS + index, id=new_id(), is_systematic=True), self.planning)
            for index in range(len(systematic))
        ]
        typed = {"age": "66", "psa": "6,5", "volume": "45", "pirads": "4"} | clinical
        self.do(actions.SetSystematicCores(tuple(planned), scheme), actions.Describe(clinical=typed))
        targets = [self.target] * len(targeted) + [each.id for each in planned]
        for target, grade in zip(targets, [*targeted, *systematic], strict=True):
            self.do(needles.core_without_scan(self.procedure, target))
            if grade is not None:
                self.result(-1, grade)
        return self

    def result(self, core, grade):
        found = Pathology(15, 5, *PATTERNS[grade]) if grade else Pathology(15)
        return self.do(actions.EnterPathology(self.state.cores[core].id, found))

    def close(self):
        return self.do(actions.CloseCase())


def assert_says_nothing_of_anyone(folder, *cases):
    secrets = [*SECRETS, *(case.procedure.id for case in cases)]
    for path in [folder] if folder.is_file() else folder.rglob("*"):
        content = path.name + (path.read_text(errors="ignore") if path.suffix in (".json", ".csv", ".html") else "")
        assert not [each for each in secrets if re.search(rf"(?<![\w.+/]){each}", content)], path
