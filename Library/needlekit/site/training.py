"""Trains the biopsy score, Bending or the finder on a site's closed cases, and keeps the model in its folder."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from needlekit.arrays import Progress, no_progress
from needlekit.errors import InputError, require
from needlekit.files import check_writable, replacing
from needlekit.scratch import scratch_folder
from needlekit.site.exports import Export, export_cohort, export_scans, export_tracks
from needlekit.site.folder import Site
from needlekit.site.models import use_model

COHORT = "closed-cases.csv"
EXPORT_SHARE = 0.1


@dataclass(frozen=True)
class Trained:
    summary: str
    warnings: list[str]
    export: Export
    report: Path
    is_used: bool = True

    @property
    def lines(self) -> list[str]:
        return [self.summary, *self.warnings, *self.export.lines]


@contextmanager
def _exported(
    export: Callable[..., Export], name: str, sources: Sequence[Path], site: Site, progress: Progress
) -> Iterator[tuple[Path, Export, Progress]]:
    """Export the cases to a temporary folder. Yields its path, the summary, and a `Progress` for the remaining work."""
    check_writable(site.path)
    with scratch_folder() as folder:
        path = Path(folder, name)
        done = export(sources, site, path, lambda share, text: progress(EXPORT_SHARE * share, text))
        try:
            yield path, done, lambda share, text: progress(EXPORT_SHARE + (1 - EXPORT_SHARE) * share, text)
        except InputError as error:
            # The usual cause is too few cases, so say why cases were left out.
            causes = list(dict.fromkeys(each.cause.rstrip(".") for each in done.left_out))[:5]
            why = f" Causes: {'; '.join(causes)}." if causes else ""
            raise InputError(f"{error} {done.lines[0]}{why}") from error


def _keep_report(report: Path, place: Path) -> Path:
    with replacing(place) as scratch:
        shutil.copyfile(report, scratch)
    return place


def validate_biopsy(sources: Sequence[Path], site: Site, progress: Progress = no_progress) -> Trained:
    """Validate the shipped score on these cases. A site's own score was validated when it was trained."""
    from needlekit.biopsy.external_validation import validate_model

    with _exported(export_cohort, COHORT, sources, site, progress) as (cohort, export, rest):
        findings = validate_model(cohort, report := site.validation("shipped-biopsy"), progress=rest)
    return Trained(findings.summary, findings.warnings, export, report, is_used=False)


def train_biopsy(sources: Sequence[Path], site: Site, progress: Progress = no_progress) -> Trained:
    from needlekit.biopsy.site_training import REPORT_FILE, train_site_model
    from needlekit.biopsy.study import TrainingSettings

    with _exported(export_cohort, COHORT, sources, site, progress) as (cohort, export, rest):
        findings = train_site_model(cohort, cohort.parent, TrainingSettings("this site's"), progress=rest)
        use_model(site, "biopsy", findings.model)
        report = _keep_report(cohort.with_name(REPORT_FILE), site.validation("biopsy"))
    return Trained(findings.summary, findings.warnings, export, report)


def train_bending(sources: Sequence[Path], site: Site, progress: Progress = no_progress) -> Trained:
    from needlekit.bending import summary
    from needlekit.bending.folders import read_cases
    from needlekit.bending.model import save_model
    from needlekit.bending.training import train

    with _exported(export_tracks, "tracks", sources, site, progress) as (folder, export, rest):
        model = train(read_cases(folder), ("ols", "forest", "ffnn"), progress=rest)
    save_model(site.bending_model, model)
    summary.write_report(report := site.validation("bending"), model)
    return Trained(" ".join(summary.overview(model)), model.notes, export, report)


def train_finder(
    sources: Sequence[Path], site: Site, steps: int | None = None, progress: Progress = no_progress
) -> Trained:
    """Fine-tune the shipped finder, which has seen none of these men. An interrupted run is resumed."""
    from needlekit.localization.model import SHIPPED

    runs, work = require("needlekit.localization.training.runs", "train"), site.path / ".finder-training"
    with _exported(export_scans, "scans", sources, site, progress) as (folder, export, rest):
        options = {} if steps is None else {"steps": steps}
        result = runs.fine_tune(folder, work, base=SHIPPED, progress=rest, **options)
    if not result.is_worse:
        use_model(site, "finder", work)
    report = _keep_report(work / "validation.html", site.validation("rejected-finder" if result.is_worse else "finder"))
    shutil.rmtree(work, ignore_errors=True)
    return Trained(result.verdict(), [], export, report, not result.is_worse)
