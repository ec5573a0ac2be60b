"""Identifies the cases in a table of tracks by their points, since their names may be the patients' own."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from needlekit.site.folder import digest
from needlekit.site.history import Identity
from needlekit.tracks import Track

DECIMALS = (2, 1)
"""A table is still recognised after it was saved with only this many decimals."""
UNIQUE_DIGITS = 10
"""A track needs this many significant digits in x and y to be unique. With fewer, two needles may agree by chance."""
LONGEST_RUN = 20


@dataclass(frozen=True)
class TableCase:
    name: str
    tracks: list[Track]
    """The tracks that are not copies of earlier ones. There may be none."""
    copies: dict[Track, Track]
    """From each track that repeats an earlier one in the table, to that earlier track."""
    identity: Identity


@dataclass(frozen=True)
class _Rounded:
    points: bytes
    digits: int

    @classmethod
    def of(cls, track: Track, decimals: int) -> "_Rounded":
        """Halves are rounded away from zero, as a spreadsheet rounds them."""
        whole = np.trunc(track.points_mm * 10**decimals + np.copysign(0.5 + 1e-6, track.points_mm)).astype("<i8")
        sizes = set(np.abs(whole[:, :2]).ravel().tolist())
        return cls(whole.tobytes(), sum(len(str(size).strip("0")) for size in sizes))


def _copies(tracks: Iterable[Track]) -> dict[Track, Track]:
    copies, seen = {}, dict[bytes, Track]()
    for track in tracks:
        rounded = _Rounded.of(track, DECIMALS[0])
        if rounded.digits >= UNIQUE_DIGITS and (original := seen.setdefault(rounded.points, track)) is not track:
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
    """A track with too few digits gets two: one with the tracks before it, and one with those after it.

    So it is still recognised when its neighbours on one side have changed.
    """
    if tracks[index].digits >= UNIQUE_DIGITS:
        yield digest(tracks[index].points)
        return
    before, after = tracks[max(index - LONGEST_RUN, 0) : index + 1][::-1], tracks[index : index + LONGEST_RUN]
    for side, run in ((b"before", before), (b"after", after)):
        if points := _unique_start(run):
            yield digest(side + points)


def _unique_start(run: Iterable[_Rounded]) -> bytes:
    """The points of the first few tracks that together have enough digits, or b"". Repeated tracks count once."""
    start: list[_Rounded] = []
    for track in run:
        start.append(track)
        if sum(each.digits for each in set(start)) >= UNIQUE_DIGITS:
            return b"".join(each.points for each in start)
    return b""
