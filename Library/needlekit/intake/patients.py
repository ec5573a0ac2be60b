"""Who a scan's patient is, and whether two scans are of the same patient."""

import re
from dataclasses import dataclass

from needlekit.dicom import Series

PRACTICE_ID = "PRACTICE"
"""The ID of the generated patient. A site never learns from him."""
PRACTICE = Series(frame_of_reference_uid="2.25.2", patient_id=PRACTICE_ID, patient_name="Generated^Pelvis")
"""The tags of the generated patient's scans."""


@dataclass(frozen=True)
class Patient:
    """Unknown details are empty, as they all are for an NRRD file. Never log these."""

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
        """Whether any detail that both have differs. Equal IDs are not enough, since sites reuse IDs such as "TEST"."""
        ids, dates = (self.id.strip().casefold(), other.id.strip().casefold()), (self.birth_date, other.birth_date)
        own, others = _words(self.name), _words(other.name)
        return any(all(pair) and pair[0] != pair[1] for pair in (ids, dates)) or not (own <= others or others <= own)

    def completed_by(self, other: "Patient") -> "Patient":
        """Fill in the missing details. The fuller name is kept, or "Smith" would go on matching every Smith."""
        name = max(self.name, other.name, key=lambda each: len(_words(each)))
        return Patient(self.id or other.id, name, self.birth_date or other.birth_date)


def _words(name: str) -> set[str]:
    """Names are compared as sets of words, since a middle name may be left out and the order may differ."""
    return set(re.findall(r"\w+", name.casefold()))
