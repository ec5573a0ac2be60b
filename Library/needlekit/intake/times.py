"""When a scan was acquired, from its date and time as DICOM writes them."""

from datetime import date, datetime, timedelta

LONGEST_VISIT = timedelta(hours=12)
SAME_ACQUISITION = timedelta(seconds=5)
"""The echoes and the phase image of one acquisition may bear slightly different times."""


def dicom_day(acquired: str) -> date | None:
    try:
        return date.fromisoformat(acquired[:8])
    except ValueError:
        return None


def dicom_moment(acquired: str) -> datetime | None:
    """By the scanner's clock. None unless both the day and the time are stated."""
    try:
        return datetime.fromisoformat(f"{acquired[:8]}T{acquired[8:]}").replace(tzinfo=None)
    except ValueError:
        return None


def are_days_apart(first: str, second: str) -> bool:
    """Whether two times belong to different visits. A single visit may run past midnight."""
    days = [day for day in map(dicom_day, (first, second)) if day]
    if len(days) < 2 or days[0] == days[1]:
        return False
    moments = [moment for moment in map(dicom_moment, (first, second)) if moment]
    return abs(moments[0] - moments[1]) > LONGEST_VISIT if len(moments) == 2 else abs(days[0] - days[1]).days > 1
