"""Where a case stands, and what to do next, in the words that the panel and the commands show."""

from needlekit.procedure.steps.firing import aim_prompt, needle_prompt
from needlekit.procedure.steps.order import next_step, report_prompt
from needlekit.procedure.steps.preparing import anatomy_prompt, guide_prompt
from needlekit.procedure.steps.progress import (
    done_steps,
    earlier_link_in_doubt,
    estimates,
    gland_link,
    is_guide_ready,
)
from needlekit.procedure.steps.prompt import Prompt, Step

__all__ = [
    "Prompt",
    "Step",
    "aim_prompt",
    "anatomy_prompt",
    "done_steps",
    "earlier_link_in_doubt",
    "estimates",
    "gland_link",
    "guide_prompt",
    "is_guide_ready",
    "needle_prompt",
    "next_step",
    "report_prompt",
]
