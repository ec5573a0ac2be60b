"""With a needle in place: the chance that firing it samples the target, and what would raise that chance."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from needlekit.anatomy.segments import Bundle
from needlekit.arrays import Array, frame_along, unit
from needlekit.planning.firing import InTarget, Risks, fire
from needlekit.planning.forecast.conditions import POINT_NOISE_MM
from needlekit.planning.forecast.course import further_course
from needlekit.planning.forecast.error_model import even_normals
from needlekit.planning.lines import GuideKind
from needlekit.planning.risks import LEAST_CHANCE, advised, safer_than
from needlekit.procedure.aiming import Aim
from needlekit.procedure.case import Case, SeenNeedle
from needlekit.procedure.ranking import Ranking
from needlekit.procedure.targets import Target
from needlekit.procedure.tilting import Tilt, tilt_toward

SAMPLES = 4096
HEADING_LENGTH_MM = 30.0
FURTHEST_ADVANCE_MM, FURTHEST_WITHDRAWAL_MM = 60, 40
WORTH_MOVING, WORTH_REINSERTING, WORTH_TILTING = 0.05, 0.10, 0.15
"""The gains in chance for which each is advised."""
NEW_ENTRY_SHARE = 0.6
"""A new freehand entry costs another anaesthetic and puncture, so this share of its chance counts."""
COST_PER_MM = 0.0005
"""So that of two moves that are nearly as good, the shorter is advised."""


@dataclass(frozen=True)
class Move:
    advance_mm: float
    """Negative is a withdrawal."""
    chance: float
    risks: Risks


@dataclass(frozen=True)
class Advice:
    withheld: str = ""
    """Why there is no chance and no advice."""
    chance: float | None = None
    risks: Risks = field(default_factory=dict)
    advance_mm: float = 0.0
    """Negative is a withdrawal, and 0 is that no move is worth it."""
    chance_if_moved: float | None = None
    risks_if_moved: Risks = field(default_factory=dict)
    other_hole: Aim | None = None
    """If inserting again is better than any move."""
    safer_move: Move | None = None
    """Where what is advised keeps a notable risk: a move with under half of it, which costs too much to advise."""
    passed: Risks = field(default_factory=dict)
    """The chance that the needle has gone through each structure already."""
    tilt: Tilt | None = None
    """If turning a freehand needle about its entry is better than any move along it."""
    kind: GuideKind = "template"


def heading(path_ras: Array) -> tuple[Array, float]:
    """The direction of the needle's last part, and that part's length."""
    distances_mm = np.linalg.norm(path_ras[:-1] - path_ras[-1], axis=1)
    behind = int(np.argmin(np.abs(distances_mm - HEADING_LENGTH_MM)))
    return unit(path_ras[-1] - path_ras[behind]), float(distances_mm[behind])


def miss_mm(path_ras: Array, target_ras: Array) -> tuple[float, float]:
    """How far the needle's line passes from the target, and how far the target lies ahead of the tip."""
    x_mm, y_mm, ahead_mm = frame_along(heading(path_ras)[0]) @ (target_ras - path_ras[-1])
    return math.hypot(x_mm, y_mm), float(ahead_mm)


def miss_ras(path_ras: Array, target_ras: Array) -> Array:
    """From the target to the nearest point of the needle's line."""
    return path_ras[-1] + miss_mm(path_ras, target_ras)[1] * heading(path_ras)[0] - target_ras


def withholding(case: Case, needle: SeenNeedle) -> str:
    if needle.tip_outside:
        return "the tip may be outside the scan. Scan again, with slices to spare all round the tip"
    if needle.stylet_out and case.gun.kind == "automatic":
        return "the needle was accepted with its stylet out, and the gun is now automatic"
    if needle.one_of_several:
        return "several needles were found in the scan. Mark the right one by hand"
    return "" if case.gun.confirmed else "the gun's kind and throw are not confirmed"


def advise(case: Case, needle: SeenNeedle, target: Target, ranking: Ranking | None = None) -> Advice:
    """`ranking` is the target's, from a belief that includes this needle."""
    if withheld := withholding(case, needle):
        return Advice(withheld)
    moves = _Moves(case, needle, target)
    best = moves.best()
    chance, risks = moves.chances[best], moves.risks[best]
    tilt = _tilt(moves, ranking.from_same_entry, chance, risks) if ranking and ranking.from_same_entry else None
    other = ranking.default if ranking else None
    if other and not _is_worth_reinserting(case, other, tilt, chance, risks):
        other = None
    tilt = None if other else tilt
    safer = None if other or tilt else safer_than(best, moves.chances, moves.risks)
    here, moved = moves.move(0), moves.move(0 if tilt else best)
    return Advice(
        *("", here.chance, here.risks, moved.advance_mm, moved.chance, moved.risks),
        *(other, None if safer is None else moves.move(safer), moves.firing.passed, tilt, moves.line.kind),
    )


class _Moves:
    """A needle in place, fired after each move along its own line. The first row is no move."""

    def __init__(self, case: Case, needle: SeenNeedle, target: Target) -> None:
        self.case, self.target, self.line = case, target, case.line_held(needle)
        self.needle = needle = replace(needle, hole=self.line.label)
        gun = case.gun.as_scanned(needle.stylet_out)
        depth_mm = self.line.depth_mm(needle.path_ras[-1]) - case.accuracy.artefact_overshoot_mm
        self.inserted_mm = inserted_mm = max(depth_mm - self.line.length_mm, 0)
        deepest_mm = case.deepest_mm(self.line) + case.gun.throw_mm - gun.throw_mm
        # A freehand needle is as a rule scanned long before it is at its target.
        wanted_mm = max(FURTHEST_ADVANCE_MM, miss_mm(needle.path_ras, target.centre_ras)[1])
        furthest_mm = int(np.clip(deepest_mm - depth_mm, 0, wanted_mm))
        self.moves_mm = np.array(
            sorted(range(-int(min(FURTHEST_WITHDRAWAL_MM, inserted_mm)), furthest_mm + 1), key=abs)
        )
        needles, depth_errors_mm = _onward(case, needle, inserted_mm, target.error_mm, furthest_mm)
        in_target = InTarget(case.in_target(target, needles), needles.depths_mm[0])
        self.firing = fire(needles, gun, case.obstacles, self.moves_mm, in_target, depth_errors_mm, reached_mm=0.0)
        self.chances, self.risks = self.firing.chances, self.firing.risk_table()

    def move(self, row: int) -> Move:
        return Move(float(self.moves_mm[row]), float(self.chances[row]), self.firing.risks(row))

    def best(self) -> int:
        chances, risks = self.chances, self.risks
        best = advised(self.firing.merits() - COST_PER_MM * np.abs(self.moves_mm), risks)
        return best if _is_better(chances[best] - WORTH_MOVING, risks[best], chances[0], risks[0]) else 0


def _is_better(chance: float, risks: Array, than_chance: float, than_risks: Array) -> bool:
    return bool(advised(np.array([than_chance, chance]), np.array([than_risks, risks])))


def _is_worth_reinserting(case: Case, other: Aim, tilt: Tilt | None, chance: float, risks: Array) -> bool:
    """`chance` and `risks` are those of the needle in place, after its best move."""
    if other.line.kind != "freehand":
        # Where every chance is small, doubling it is worth another insertion too.
        return _is_better(
            max(other.chance - WORTH_REINSERTING, other.chance / 2), _assessed(case, other), chance, risks
        )
    if tilt:  # Tilting and scanning can be repeated until the needle hits, so only a risk speaks for a new entry.
        chance, risks = other.chance, _assessed(case, tilt.aim)
    return _is_better(NEW_ENTRY_SHARE * other.chance, _assessed(case, other), chance, risks)


def _tilt(moves: _Moves, aim: Aim, chance: float, risks: Array) -> Tilt | None:
    """If the same needle would do clearly better, were it pointing at the target. `aim` is from its entry."""
    centre_ras, line, path_ras = moves.target.centre_ras, moves.line, moves.needle.path_ras
    inserted_mm = max(moves.inserted_mm - moves.case.gun.throw_mm * moves.needle.stylet_out, 0)
    tilt = tilt_toward(centre_ras, line, centre_ras + miss_ras(path_ras, centre_ras), inserted_mm, aim)
    if tilt is None or aim.chance < LEAST_CHANCE:
        return None
    distances_mm = np.linalg.norm(path_ras[[0, -1]] - line.exit_ras, axis=1)
    turned_ras = line.exit_ras + np.outer(distances_mm, unit(centre_ras - line.exit_ras))
    turned = _Moves(moves.case, replace(moves.needle, path_ras=turned_ras), moves.target)
    row, tilt = turned.best(), replace(tilt, stylet_out=moves.needle.stylet_out)
    return tilt if _is_better(turned.chances[row] - WORTH_TILTING, turned.risks[row], chance, risks) else None


def _assessed(case: Case, aim: Aim) -> Array:
    return np.array([aim.risks[name] for name in case.obstacles.assessed])


def _onward(
    case: Case, needle: SeenNeedle, inserted_mm: float, carried_mm: float, furthest_mm: float
) -> tuple[Bundle, Array]:
    """Where the metal may really be, relative to the lesion, from behind its tip to far beyond. Depth 0 is the tip."""
    direction, turn_sd = further_course(
        case.conditions, case.line_of(needle), needle.path_ras[-1], *heading(needle.path_ras), needle.voxel_ras
    )
    frame, accuracy = frame_along(direction), case.accuracy
    across, turn, along, voxel_xy, voxel_z = even_normals(SAMPLES, 5).T
    # The tip is anywhere in its voxel, which has the variance of a twelfth of each edge squared.
    in_voxel = frame @ needle.voxel_ras @ np.array([voxel_xy.real, voxel_xy.imag, voxel_z.real]) / math.sqrt(12)
    across_sd_mm = math.hypot(accuracy.artefact_across_mm, accuracy.target_mm, carried_mm, POINT_NOISE_MM)
    behind_mm = math.ceil(max(inserted_mm, FURTHEST_WITHDRAWAL_MM + case.gun.dead_tip_mm + case.gun.notch_mm))
    depths_mm = np.arange(-behind_mm, furthest_mm + case.gun.throw_mm + 10)
    offsets = across_sd_mm * across + in_voxel[0] + 1j * in_voxel[1] + depths_mm[:, None] * turn_sd * turn
    tip_ras = needle.path_ras[-1] - accuracy.artefact_overshoot_mm * direction
    needles = Bundle(tip_ras, frame, depths_mm, np.stack([offsets.real, offsets.imag], dtype=np.float32))
    return needles, math.hypot(accuracy.artefact_along_mm, accuracy.target_mm, carried_mm) * along.real + in_voxel[2]
