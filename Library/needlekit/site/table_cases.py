"""The cases of a table of tracks, known by their points alone, since a table's name for one may be the patient's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from needlekit.site.folder import digest
from needlekit.site.history import Identity
from needlekit.tracks import Track

DECIMALS = (2, 1)
"""A table is known again if it was saved with only this many."""
TELLING_DIGITS = 10
"""With fewer digits of x and y, as in a tip to the nearest millimetre, two needles may agree by chance."""
LONGEST_RUN = 20


@dataclass(frozen=True)
class TableCase:
    name: str
    tracks: list[Track]
    """Without its copies, so it may have none."""
    copies: dict[Track, Track]
    """Each track that repeats an earlier one of the table, with that one."""
    identity: Identity


@dataclass(frozen=True)
class _Rounded:
    points: bytes
    digits: int

    @classmethod
    def of(cls, track: Track, decimals: int) -> "_Rounded":
        """A half goes away from zero, as in a spreadsheet."""
        whole = np.trunc(track.points_mm * 10**decimals + np.copysign(0.5 + 1e-6, track.points_mm)).astype("<i8")
        sizes = set(np.abs(whole[:, :2]).ravel().tolist())
        return cls(whole.tobytes(), sum(len(str(size).strip("0")) for size in sizes))


def _copies(tracks: Iterable[Track]) -> dict[Track, Track]:
    copies, seen = {}, dict[bytes, Track]()
    for track in tracks:
        rounded = _Rounded.of(track, DECIMALS[0])
        if rounded.digits >= TELLING_DIGITS and (original := seen.setdefault(rounded.points, track)) is not track:
            copies[track] = original
    return copies


def table_cases(cases: Mapping[str, Sequence[Track]]) -> list[TableCase]:
    """All the cases of one table, in its order."""
    copies = _copies(track for own in cases.values() for track in own)
    ordered = [track for own in cases.values() for track in own if track not in copies]
    fingerprints: dict[Track, set[str]] = {track: set() for track in ordered}
    for decimals in DECIMALS:
        rounded = [_Rounded.of(track, decimals) for track in ordered]
        for index, track in enumerate(ordered):
            fingerprints[track].update(_fingerprints(rounded, index))
    whole = digest(b"".join(_Rounded.of(track, DECIMALS[0]).points for track in ordered))

    def case(number: int, name: str) -> TableCase:
        tracks = [track for track in cases[name] if track not in copies]
        found = sorted({each for track in tracks for each in fingerprints[track]})
        identity = Identity(digest(("".join(found) or f"{whole} {number}").encode()), found)
        return TableCase(name, tracks, {track: copies[track] for track in cases[name] if track in copies}, identity)

    return [case(number, name) for number, name in enumerate(cases)]


def _fingerprints(tracks: Sequence[_Rounded], index: int) -> Iterator[str]:
    """A track with too few digits is known by those before it, and also by those after it, so either may change."""
    if tracks[index].digits >= TELLING_DIGITS:
        yield digest(tracks[index].points)
        return
    before, after = tracks[max(index - LONGEST_RUN, 0) : index + 1][::-1], tracks[index : index + LONGEST_RUN]
    for side, run in ((b"before", before), (b"after", after)):
        if points := _telling_start(run):
            yield digest(side + points)


def _telling_start(run: Iterable[_Rounded]) -> bytes:
    """Empty if the whole run has too few digits. A repeat adds none."""
    start: list[_Rounded] = []
    for track in run:
        start.append(track)
        if sum(each.digits for each in set(start)) >= TELLING_DIGITS:
            return b"".join(each.points for each in start)
    return b""
