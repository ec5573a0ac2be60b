"""The private folder that holds received images until a case has saved them."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from needlekit.case_folders import incoming_folder
from needlekit.dicom import Series
from needlekit.errors import InputError
from needlekit.files import write_text
from needlekit.intake.deliveries import ARRIVING, Delivery, deliveries, read_delivery
from needlekit.procedure.admission import refusal_of
from needlekit.procedure.own_case import own_case
from needlekit.procedure.owner import Procedure
from needlekit.site.equipment import remembered_setup
from needlekit.volume import Volume

CASE_NOTE = "case.txt"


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


def file_in_cases(waiting: Iterable[Delivery], first_choice: Path | None = None, may_wait: bool = False) -> None:
    """Save each series in the case `first_choice`. Another patient's goes to his own case, or else to a new one.

    If his own case must first ask whether he was renamed, a series that `may_wait` is left where it is.
    """
    for delivery in waiting:
        filed = [_file(*each, first_choice, may_wait) for each in read_delivery(delivery.folder)[1]]
        if all(filed):
            delivery.delete()


def _file(series: Series, scan: Volume | None, problem: str, first_choice: Path | None, may_wait: bool) -> bool:
    for case in (_case_for(series, first_choice), remembered_setup().new_procedure()):
        case.keep()
        is_taken = case.receive(series, scan, problem) is not None
        if case.unsaved:
            raise InputError(f"Received images could not be saved in their case, and are kept. {case.unsaved}")
        if is_taken or may_wait:
            break
    return is_taken


def _case_for(series: Series, first_choice: Path | None) -> Procedure:
    first = None
    with suppress(InputError, OSError):
        first = Procedure.open(first_choice) if first_choice else None
    if first and not refusal_of(first.state, series):
        return first if first.state.patient.is_known else own_case(series) or first
    return own_case(series) or remembered_setup().new_procedure()
