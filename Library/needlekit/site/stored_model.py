"""Stores the model that a site has learned. A damaged file counts as no model, since it can be learned again."""

from contextlib import suppress

from needlekit.files import read_versioned
from needlekit.planning.site_model import SiteModel
from needlekit.site.folder import Site, digest, write_undated

KIND, VERSION = "needle-model", 1


def log_digest(site: Site) -> str:
    return digest(site.needle_log.read_bytes()) if site.needle_log.exists() else ""


def _read(site: Site) -> tuple[SiteModel, str]:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        content = read_versioned(site.needle_model, KIND, VERSION)
        return SiteModel.from_json(content["model"]), content["log"]
    return SiteModel(), ""


def stored_model(site: Site) -> SiteModel:
    return _read(site)[0]


def is_behind(site: Site) -> bool:
    """Whether the log has changed since the model was learned, as when a program was stopped while learning."""
    return log_digest(site) not in ("", _read(site)[1])


def store_model(site: Site, model: SiteModel, learned_from: str) -> None:
    """`learned_from` is the log's digest."""
    write_undated(site.needle_model, KIND, VERSION, {"log": learned_from, "model": model.to_json()})
