"""The stored needle log: a site's procedures in order of time. It holds no name, ID or date."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Literal

from needlekit.errors import InputError
from needlekit.files import read_versioned
from needlekit.site.folder import Site, locked, write_undated
from needlekit.site.outcomes import NeedleOutcome

KIND, VERSION = "needle-log", 1
Origin = Literal["case", "replay", "table"]
WITHDRAWN = "it was taken out of this site"


@dataclass(frozen=True)
class Identity:
    """What identifies a procedure, so that it is not learned from twice."""

    key: str
    fingerprints: Sequence[str] = ()
    """A digest of each needle's scan, or of each track. They show that a case and a replay, say, are one procedure."""

    def is_same(self, other: "Identity") -> bool:
        return self.key == other.key or not set(self.fingerprints).isdisjoint(other.fingerprints)


@dataclass(frozen=True)
class LogEntry:
    """One procedure."""

    identity: Identity
    origin: Origin
    patients: Sequence[str] = ()
    """A `LoggedPatient` for each kind of guide, as compact JSON that only learning has to unpack."""
    outcomes: Sequence[NeedleOutcome] = ()


@dataclass
class History:
    entries: list[LogEntry] = field(default_factory=list)
    withdrawn: list[Identity] = field(default_factory=list)
    """The procedures that the user took out. They stay out even if their folder or table is read again."""

    def find(self, identity: Identity) -> LogEntry | None:
        return _best_match(identity, self.entries)

    def is_withdrawn(self, identity: Identity) -> bool:
        return any(map(identity.is_same, self.withdrawn))

    def put(self, entries: Sequence[LogEntry], are_earlier: bool = False) -> None:
        """Add distinct procedures, given in order of time. One that is in the log already is replaced.

        The log has no dates, so new ones go at its end, or with `are_earlier` at its start. The given entries keep
        their order among themselves.
        """
        unmatched, replaced = list(self.entries), set()
        for entry in entries:
            if old := _best_match(entry.identity, unmatched):
                unmatched.remove(old)
                replaced.add(id(old))
        # Drop an old entry whose needles are all in the new ones, as when two cases of a table have been merged.
        given = {each for entry in entries for each in entry.identity.fingerprints}
        joined = {id(e) for e in unmatched if e.identity.fingerprints and given.issuperset(e.identity.fingerprints)}
        slots = [None if id(each) in replaced else each for each in self.entries if id(each) not in joined]
        added, filling = [None] * (len(entries) - len(replaced)), iter(entries)
        self.entries = [each or next(filling) for each in ([*added, *slots] if are_earlier else [*slots, *added])]

    def drop(self, identity: Identity) -> None:
        if entry := self.find(identity):
            self.entries.remove(entry)

    def withdraw(self, identity: Identity) -> None:
        self.drop(identity)
        if identity not in self.withdrawn:
            self.withdrawn.append(identity)

    def readmit(self, identity: Identity) -> None:
        self.withdrawn = [each for each in self.withdrawn if not each.is_same(identity)]


def _best_match(identity: Identity, entries: Iterable[LogEntry]) -> LogEntry | None:
    def likeness(entry: LogEntry) -> tuple[bool, int]:
        return entry.identity.key == identity.key, len({*entry.identity.fingerprints} & {*identity.fingerprints})

    return max((each for each in entries if each.identity.is_same(identity)), key=likeness, default=None)


def read_history(site: Site) -> History:
    if not site.needle_log.exists():
        return History()
    content = read_versioned(site.needle_log, KIND, VERSION)
    try:
        entries = [
            LogEntry(
                Identity(**each["identity"]),
                each["origin"],
                each["patients"],
                [NeedleOutcome(**outcome) for outcome in each["outcomes"]],
            )
            for each in content["entries"]
        ]
        return History(entries, [Identity(**each) for each in content["withdrawn"]])
    except (KeyError, TypeError) as error:
        raise damaged_log(site) from error


def damaged_log(site: Site) -> InputError:
    return InputError(f"{site.needle_log} is damaged. Move it away, and learn from the cases again.")


@contextmanager
def changing_history(site: Site) -> Iterator[History]:
    """Read the log, and store any change to it afterwards. It is locked meanwhile, so do nothing slow."""
    with locked(site.needle_log):
        history = read_history(site)
        before = History(list(history.entries), list(history.withdrawn))
        yield history
        if history != before:
            write_undated(site.needle_log, KIND, VERSION, asdict(history))


def withdraw(site: Site, identities: Sequence[Identity]) -> None:
    """Take these procedures out. The stored model is deleted too, so that they are gone even if relearning fails."""
    with changing_history(site) as history:
        if any(map(history.find, identities)):
            site.needle_model.unlink(missing_ok=True)
        for identity in identities:
            history.withdraw(identity)
