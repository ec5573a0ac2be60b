"""The private folder that holds received images until a case has saved them."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from needlekit.case_folders import incoming_folder, new_case_path, stored_cases
from needlekit.dicom import Series
from needlekit.errors import InputError
from needlekit.files import write_text
from needlekit.intake.deliveries import ARRIVING, Delivery, deliveries, read_delivery
from needlekit.intake.patients import Patient
from needlekit.procedure.owner import Procedure
from needlekit.site.equipment import remembered_setup

CASE_NOTE = "case.txt"
RECENT_CASES = 8


class Incoming:
    def __init__(self) -> None:
        self.folder = incoming_folder()

    @property
    def case(self) -> Path | None:
        """The case that was open when the images arrived."""
        note = self.folder / CASE_NOTE
        return Path(note.read_text(encoding="utf-8")) if note.is_file() else None

    def note_case(self, path: Path) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_text(self.folder / CASE_NOTE, str(path))

    def waiting(self) -> list[Delivery]:
        return [each for each in deliveries(self.folder) if not (each.has_mark(ARRIVING) or each.is_taken)]

    def end_transfers(self) -> None:
        """Mark every unfinished transfer as broken. Call this only when no receiver is running."""
        for delivery in deliveries(self.folder):
            delivery.mark_broken()

    def delete_taken(self) -> None:
        for delivery in deliveries(self.folder):
            if delivery.is_taken:
                delivery.delete()

    def put_away(self) -> None:
        """Save each waiting series in its patient's case, and then delete the folder."""
        self.end_transfers()
        file_in_cases(self.waiting(), self.case)
        shutil.rmtree(self.folder, ignore_errors=True)


def file_in_cases(waiting: Iterable[Delivery], first_choice: Path | None = None) -> None:
    """Save each series in the case `first_choice`.

    Another patient's goes to his open case of today, or to a new one.
    """
    for delivery in waiting:
        for series, scan, problem in read_delivery(delivery.folder)[1]:
            case = next(each for each in _cases_for(series, first_choice) if each.receive(series, scan, problem))
            if case.path is None:
                case.keep_in(new_case_path(case.id))
            if case.unsaved:
                raise InputError(f"Received images could not be saved in their case, and are kept. {case.unsaved}")
        delivery.delete()


def _cases_for(series: Series, first_choice: Path | None) -> Iterator[Procedure]:
    patient = Patient.of(series)
    for path in [*filter(None, [first_choice]), *stored_cases()[:RECENT_CASES]]:
        with suppress(InputError, OSError):
            case = Procedure.open(path)
            is_named = patient.is_known and case.state.patient.is_known and not case.state.closed
            is_same_day = case.state.opened[:10] == case.clock()[:10]
            if (path == first_choice or (is_named and is_same_day)) and not patient.differs_from(case.state.patient):
                yield case
    yield remembered_setup().new_procedure()
