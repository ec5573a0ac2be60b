"""The names of labels in a NIfTI header, as TotalSegmentator and Connectome Workbench write them."""

import gzip
import re
from pathlib import Path
from xml.etree import ElementTree

from needlekit.errors import InputError

HEADER_BYTES = 348
MAX_EXTENSION_BYTES = 1_000_000


def read_label_table(path: Path) -> dict[int, str]:
    """Empty for a file of another kind, or with no table. SimpleITK passes over a header's extensions."""
    if not path.name.lower().endswith((".nii", ".nii.gz")):
        return {}
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        if not any(file.read(HEADER_BYTES + 4)[HEADER_BYTES:]):
            return {}  # These four bytes say whether extensions follow.
        table = re.search(rb"<LabelTable>.*?</LabelTable>", file.read(MAX_EXTENSION_BYTES), re.DOTALL)
    if not table:
        return {}
    try:
        names = {int(label.attrib["Key"]): (label.text or "").strip() for label in ElementTree.fromstring(table[0])}
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise InputError(f"{path.name} has a damaged table of label names in its header.") from error
    return {label: name for label, name in names.items() if label and name}
