"""Whose a scan is."""

import re
from dataclasses import dataclass

from needlekit.dicom import Series

PRACTICE_ID = "PRACTICE"
"""Of the generated patient, from whom a site learns nothing."""
PRACTICE = Series(frame_of_reference_uid="2.25.2", patient_id=PRACTICE_ID, patient_name="Generated^Pelvis")
"""The tags of the generated patient's scans."""


@dataclass(frozen=True)
class Patient:
    """What is not known is empty, as all is for an NRRD file. Never log these."""

    id: str = ""
    name: str = ""
    birth_date: str = ""

    @classmethod
    def of(cls, series: Series) -> "Patient":
        return cls(series.patient_id, series.patient_name, series.birth_date)

    @property
    def is_known(self) -> bool:
        return bool(self.id or self.name)

    @property
    def written_name(self) -> str:
        """DICOM's "Family^Given" as "Family, Given"."""
        family, *others = self.name.split("^")
        return ", ".join(filter(None, [family, " ".join(filter(None, others))]))

    def differs_from(self, other: "Patient") -> bool:
        """Sites reuse an ID such as "TEST", so a name or a birth date that differs is enough."""
        ids, dates = (self.id.strip().casefold(), other.id.strip().casefold()), (self.birth_date, other.birth_date)
        own, others = _words(self.name), _words(other.name)
        return any(all(pair) and pair[0] != pair[1] for pair in (ids, dates)) or not (own <= others or others <= own)

    def completed_by(self, other: "Patient") -> "Patient":
        """The fuller name is kept, or "Smith" would go on matching every Smith."""
        name = max(self.name, other.name, key=lambda each: len(_words(each)))
        return Patient(self.id or other.id, name, self.birth_date or other.birth_date)


def _words(name: str) -> set[str]:
    """A middle name may be left out, and the order of names may differ."""
    return set(re.findall(r"\w+", name.casefold()))
