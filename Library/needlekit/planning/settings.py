"""Everything about a plan but the anatomy and the two points."""

from dataclasses import dataclass, field, replace

from needlekit.deflection.engines import DEFAULT_SAMPLES, Engine, check_sampling
from needlekit.deflection.needle import Mechanics
from needlekit.deflection.sampling import Sampler, check_draws
from needlekit.errors import check_range
from needlekit.planning.forecast.error_model import EntryError
from needlekit.planning.site_model import SiteModel
from needlekit.planning.tissues import Scenario, Tissues


@dataclass(frozen=True)
class PlanSettings:
    mechanics: Mechanics = field(default_factory=Mechanics)
    tissues: Tissues = field(default_factory=Tissues)
    entry: EntryError = field(default_factory=EntryError)
    bevel_direction_deg: float | None = None
    """Where the bevel pushes the tip: 0 is anterior, growing clockwise as the operator sees it. None is unknown."""
    hit_radius_mm: float = 5.0
    entry_is_on_skin: bool = False
    """Take the entry as it is, even where the anatomy shows that the skin lies elsewhere."""
    engine: Engine = "exact"
    sampler: Sampler = "direct"
    samples: int = DEFAULT_SAMPLES["exact"]
    seed: int = 0
    site: SiteModel = field(default_factory=SiteModel)
    """What the site has learned. It takes the place of the default entry error, for a patient."""

    def __post_init__(self) -> None:
        check_sampling(self.engine, self.samples)
        check_draws(self.sampler, self.tissues.correlation, self.seed)
        check_range("The distance that counts as a hit", self.hit_radius_mm, 0.1, 100, "mm")
        if self.bevel_direction_deg is not None:
            check_range("The bevel's direction", self.bevel_direction_deg, -360, 360, "degrees")

    def in_scenario(self, scenario: Scenario) -> "PlanSettings":
        """With that scenario's uncertainty. Priors that the user chose stay."""
        entry, correlation, bevel_direction_deg = {
            "patient": (EntryError(), Tissues.correlation, None),
            "phantom": (EntryError(0.5, 0.7), 0.9, None),
            "paper": (EntryError(0, 0), 0.0, 0.0),
        }[scenario]
        tissues = replace(self.tissues, scenario=scenario, correlation=correlation)
        return replace(self, tissues=tissues, entry=entry, bevel_direction_deg=bevel_direction_deg)
