"""A site's own biopsy score, bending model and needle finder, which take the place of the shipped ones."""

import shutil
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from needlekit.biopsy.model import BiopsyModel, read_model, shipped_model
from needlekit.errors import InputError
from needlekit.files import replacing_files
from needlekit.site.equipment import remember_finder, site_equipment
from needlekit.site.folder import Site, locked, version_of

FINDER_FILES = ("model.json", "finder.onnx", "refiner.onnx")


def biopsy_model(site: Site) -> BiopsyModel:
    """The site's biopsy score, or else the shipped one. It is cached, since a panel asks for it at every keystroke."""
    return _biopsy_model(site.biopsy_model, version) if (version := version_of(site.biopsy_model)) else shipped_model()


@lru_cache(maxsize=1)
def _biopsy_model(path: Path, _version: tuple[int, ...]) -> BiopsyModel:
    return read_model(path)


def use_model(site: Site, name: str, source: Path | None) -> None:
    """Copy a model into the site's folder. With no `source`, remove the site's own model."""
    if name == "finder":
        _use_finder(site, source)
    elif source is None:
        {"biopsy": site.biopsy_model, "bending": site.bending_model}[name].unlink(missing_ok=True)
    elif name == "biopsy":
        # The model's old name may hold a date, so it is replaced.
        replace(read_model(source), name="this site's").write(site.biopsy_model)
    else:
        from needlekit.bending.model import load_model, save_model  # Slow to import.

        save_model(site.bending_model, load_model(source))
    site.validation(name).unlink(missing_ok=True)


def _use_finder(site: Site, source: Path | None) -> None:
    """A finder's files are kept when the site stops using it, since an open case may still need them."""
    from needlekit.localization.model import load_model, model_folder  # Slow to import.

    if source:
        load_model(folder := model_folder(source), "onnx")
        with locked(site.finder), replacing_files(site.finder) as scratch:
            for name in FINDER_FILES:
                shutil.copyfile(folder / name, scratch / name)
    remember_finder(site, str(site.finder) if source else "")


@dataclass(frozen=True)
class ModelState:
    is_own: bool
    sentence: str


def model_states(site: Site) -> dict[str, ModelState]:
    """Which of each model the site uses. A damaged one counts as the site's own, so that it can be removed."""
    states = {}
    for name, describe in (("biopsy", _biopsy_state), ("bending", _bending_state), ("finder", _finder_state)):
        try:
            states[name] = describe(site)
        except InputError as error:
            states[name] = ModelState(True, str(error))
    return states


def _biopsy_state(site: Site) -> ModelState:
    if not site.biopsy_model.exists():
        return ModelState(False, "The biopsy score is the shipped one.")
    return ModelState(True, f"The biopsy score is this site's, from {biopsy_model(site).validation.men} men.")


def _bending_state(site: Site) -> ModelState:
    if not site.bending_model.exists():
        return ModelState(False, "Bending has no model of needles.")
    from needlekit.bending.model import load_model  # Slow to import.

    model = load_model(site.bending_model)
    return ModelState(True, f"Bending's model is this site's, from {model.tracks} tracks of {model.cases} patients.")


def _finder_state(site: Site) -> ModelState:
    is_own = bool(site_equipment(site)[0].finder)
    return ModelState(is_own, f"The needle finder is {'a fine-tuned' if is_own else 'the shipped'} one.")
