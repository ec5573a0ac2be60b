"""A page of labels, one for each jar."""

from datetime import datetime
from html import escape
from pathlib import Path

from needlekit.files import write_text
from needlekit.procedure.printing.identity import day_of, patient_line, written_day
from needlekit.procedure.printing.private import private_files
from needlekit.procedure.record import Core
from needlekit.procedure.state import State
from needlekit.report import html_page

STYLE = """
@page { margin: 10mm; }
body { font: 8.5pt/1.25 system-ui, sans-serif; margin: 0; display: grid; grid-template-columns: repeat(3, 62mm); }
section { min-height: 32mm; box-sizing: border-box; padding: 2mm; border: .2mm dashed #888; break-inside: avoid;
  overflow-wrap: anywhere; }
h1 { font-size: 13pt; margin: 1mm 0; }
p { margin: 0; white-space: pre-line; }
"""


def write_labels(path: Path, state: State) -> None:
    jars: dict[str, list[Core]] = {}
    for core in state.cores:
        jars.setdefault(core.jar, []).append(core)
    body = "\n".join(_label(state, cores) for cores in jars.values()) or "<p>No core has been recorded yet.</p>"
    with private_files(path.parent) as scratch:
        write_text(scratch / path.name, html_page("Jar labels", STYLE, body))


def _label(state: State, cores: list[Core]) -> str:
    sites = "; ".join(dict.fromkeys(core.location.words for core in cores if core.location))
    taken = datetime.fromisoformat(cores[0].time) if cores[0].time else None
    when = f"{written_day(taken.date())} {taken:%H:%M}" if taken else written_day(day_of(state))
    patient = patient_line(state).replace(" · ", "\n", 1) or f"Patient: {'_' * 26}"
    count = f" · {len(cores)} cores" * (len(cores) > 1)
    return (
        f"<section><p><b>{escape(patient)}</b></p><h1>{escape(cores[0].jar)}</h1>"
        f"<p>{escape(f'Prostate, {sites}' if sites else 'Site: ' + '_' * 30)}</p><p>{when}{count}</p></section>"
    )
