"""The page that shows a site how it is doing, the same in Slicer, in a file and on the command line."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from needlekit.planning.site_model import SiteModel
from needlekit.report import Report
from needlekit.site import charts, performance
from needlekit.site.folder import Site
from needlekit.site.history import History, LogEntry, read_history
from needlekit.site.lessons import counted, headline, lessons
from needlekit.site.models import model_states
from needlekit.site.performance import Chances, PatientOutcomes
from needlekit.site.stored_model import is_behind, stored_model

CHANCE_HEADER = ("Needle", "Count", "Stated", "Came true (95%)")
CASE_HEADER = ("Patient", "Key", "From", "Misses (mm)")
ORIGINS = {"case": "a case", "replay": "a replay", "table": "a table"}
RECENT_PATIENTS = 20


@dataclass(frozen=True)
class PageSection:
    title: str
    sentence: str
    chart: str = ""
    """SVG."""
    rows: Sequence[Sequence[str]] = field(default_factory=list)


@dataclass(frozen=True)
class Page:
    history: History
    model: SiteModel
    headline: str
    warnings: list[str]
    lessons: list[list[str]]
    """The sentences on what was learned, for each guide and needle."""
    sections: dict[str, PageSection]

    @property
    def case_rows(self) -> list[list[str]]:
        return [
            [str(number), entry.identity.key, ORIGINS[entry.origin], _misses_text(entry)]
            for number, entry in enumerate(self.history.entries, start=1)
        ]


def _misses_text(entry: LogEntry) -> str:
    return ", ".join("?" if each.miss_mm is None else f"{each.miss_mm:.0f}" for each in entry.outcomes)


def site_page(site: Site) -> Page:
    history, model = read_history(site), stored_model(site)
    patients = [entry.outcomes for entry in history.entries]
    chances = performance.chances(patients)
    # Only recent patients are warned about, so that a warning goes away once the site has learned.
    recent = performance.chances(patients[-RECENT_PATIENTS:])
    warnings = ["The model has not yet learned the latest change to its cases."] * is_behind(site) + [
        f"Lately the stated chances of {row.needles.lower()} needles have been {row.verdict}: "
        f"{row.stated:.0%}, where {row.sampled:.0%} came true."
        for row in recent
        if row.verdict
    ]
    sections = {
        "chances": _chances(chances, recent if len(patients) >= 2 * RECENT_PATIENTS else []),
        "misses": _misses(history),
        "effort": _effort(patients),
    }
    return Page(history, model, headline(model), warnings, list(map(lessons, model.learned)), sections)


def _chances(every: list[Chances], recent: list[Chances]) -> PageSection:
    title = "Stated chances against what came true"
    if not every:
        return PageSection(title, "No needle has followed a plan yet. Replays and tables have no plans.")
    rows = [
        [name, str(row.count), f"{row.stated:.0%}", "{:.0%} ({:.0%} to {:.0%})".format(row.sampled, *row.interval)]
        for name, row in [
            *((e.needles, e) for e in every),
            *((f"{e.needles}, last {RECENT_PATIENTS}", e) for e in recent),
        ]
    ]
    sentence = (
        "The plan's chance of a hit, against whether the needle would have sampled its target where it was scanned. "
        "A wide interval means too few patients to tell."
    )
    return PageSection(title, sentence, charts.chances_chart(every), rows)


def _misses(history: History) -> PageSection:
    title, sentences = "Misses over time", []
    for origins, what in (
        (("case", "replay"), "Needles missed their targets"),
        (("table",), "Tracks in tables ended off their lines"),
    ):
        patients = [entry.outcomes for entry in history.entries if entry.origin in origins]
        if misses_mm := performance.misses_mm(patients):
            sentences.append(f"{what} by a median of {np.median(misses_mm):.1f} mm ({len(misses_mm)} measured).")
    if not sentences:
        return PageSection(title, "No needle's miss is known yet.")
    return PageSection(title, " ".join(sentences), charts.misses_chart([entry.outcomes for entry in history.entries]))


def _effort(patients: PatientOutcomes) -> PageSection:
    title = "Insertions per core"
    if (effort := performance.effort(patients)) is None:
        return PageSection(title, "No core has been taken from a scanned needle yet.")
    interval = " (95%: {:.1f} to {:.1f})".format(*effort.interval) if effort.interval else ""
    counts = f"{effort.fired} of {counted(effort.insertions, 'insertion')} toward a lesion gave a core"
    return PageSection(title, f"{effort.ratio:.1f}{interval}: {counts}.", charts.effort_chart(patients))


def write_page(site: Site, out: Path) -> Path:
    page, report = site_page(site), Report("How this site is doing")
    for warning in page.warnings:
        report.warning(warning)
    report.answer(page.headline)
    if page.lessons:
        report.heading("What it has learned")
    for sentences in page.lessons:
        report.paragraph(" ".join(sentences))
    for section in page.sections.values():
        report.heading(section.title)
        report.paragraph(section.sentence)
        if section.chart:
            report.picture(section.chart.encode(), "image/svg+xml", "")
        if section.rows:
            report.table(CHANCE_HEADER, section.rows)
    report.heading("The other models")
    report.paragraph(" ".join(state.sentence for state in model_states(site).values()))
    report.write(out)
    return out
