"""Adds cases to a site's needle log, and learns its model again."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from needlekit.arrays import Progress, no_progress
from needlekit.deflection.needle import Needle
from needlekit.planning.lines import GuideKind
from needlekit.planning.site_model import Setup, SiteModel
from needlekit.site.folder import Site, locked
from needlekit.site.history import WITHDRAWN, History, Identity, LogEntry, changing_history, damaged_log, read_history
from needlekit.site.learning import learn_site
from needlekit.site.needle_log import LoggedPatient
from needlekit.site.past_cases import LeftOut
from needlekit.site.sources import Batch, case_batch, is_table, table_batch
from needlekit.site.stored_model import is_behind, log_digest, store_model, stored_model

READING_SHARE = 0.4


@dataclass(frozen=True)
class SourceOptions:
    are_earlier: bool = False
    """Whether these patients came before those that the site has. By default they came after."""
    again: bool = False
    """Whether to learn also from patients whom the user had taken out."""
    guide_kind: GuideKind | None = None
    needle: Needle | None = None
    """The guide and the needle of a table. A case states its own."""


@dataclass
class Update:
    added: int = 0
    replaced: int = 0
    unchanged: int = 0
    left_out: list[LeftOut] = field(default_factory=list)

    @property
    def used(self) -> int:
        return self.added + self.replaced + self.unchanged

    @property
    def lines(self) -> list[str]:
        counts = f"New: {self.added}. Replaced: {self.replaced}. Known already: {self.unchanged}."
        return [f"{counts} Left out: {len(self.left_out)}.", *(each.sentence for each in self.left_out)]


def learn_from(
    site: Site, sources: Sequence[Path], options: SourceOptions | None = None, progress: Progress = no_progress
) -> Update:
    """All sources are read before anything is written, so a bad table changes nothing."""
    options, known = options or SourceOptions(), read_history(site)
    known = History(known.entries) if options.again else known
    tables = [source for source in sources if is_table(source)]
    batches = [table_batch(table, known, Setup(options.guide_kind, options.needle)) for table in tables]
    cases = [source for source in sources if source not in tables]
    batches.append(case_batch(cases, known, lambda share, text: progress(READING_SHARE * share, text)))
    update = Update(left_out=[each for batch in batches for each in batch.left_out])
    if any(batch.entries for batch in batches) or site.needle_log.exists():
        with changing_history(site) as history:
            for batch in batches[::-1] if options.are_earlier else batches:
                _enter(history, batch, options, update)
    current_model(site, lambda share, text: progress(READING_SHARE + (1 - READING_SHARE) * share, text))
    return update


def _enter(history: History, batch: Batch, options: SourceOptions, update: Update) -> None:
    for identity in [*batch.empty, *(entry.identity for _, entry in batch.entries)] * options.again:
        history.readmit(identity)
    for identity in batch.empty:
        if (old := history.find(identity)) and old.identity.key == identity.key:
            history.drop(identity)
    before, entries = History(list(history.entries)), []
    for source, entry in batch.entries:
        old = before.find(entry.identity)
        if history.is_withdrawn(entry.identity):  # Another program took it out meanwhile.
            update.left_out.append(LeftOut(source, WITHDRAWN))
        elif old and (old.origin, entry.origin) == ("case", "replay"):
            update.left_out.append(
                LeftOut(source, "the site already has the record of this procedure that a user checked")
            )
        else:
            entries.append(entry)
            update.added += old is None
            update.unchanged += old == entry
            update.replaced += old not in (None, entry)
    history.put(entries, options.are_earlier)


def _learned(site: Site, entries: Sequence[LogEntry], progress: Progress) -> SiteModel:
    try:
        patients = [LoggedPatient.from_json(json.loads(text)) for entry in entries for text in entry.patients]
    except (LookupError, TypeError, ValueError) as error:
        raise damaged_log(site) from error
    return learn_site(patients, progress)


def current_model(site: Site, progress: Progress = no_progress) -> SiteModel:
    """The site's model, learned again if the log has changed.

    The log is not locked during learning, so this repeats if it changes again meanwhile.
    """
    while is_behind(site):
        with locked(site.needle_log):
            history, learned_from = read_history(site), log_digest(site)
        model = _learned(site, history.entries, progress)
        with locked(site.needle_log):
            if log_digest(site) == learned_from:
                store_model(site, model, learned_from)
    return stored_model(site)


def model_without(site: Site, identity: Identity) -> SiteModel | None:
    """The site's model, learned without this patient. None if the site has not learned from him."""
    history = read_history(site)
    if history.find(identity) is None:
        return None
    history.drop(identity)
    return _learned(site, history.entries, no_progress)
