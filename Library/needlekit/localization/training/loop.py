"""The training loop, which both networks share so that each simulated scan is used by both."""

import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from needlekit.arrays import Array, Progress, no_progress
from needlekit.errors import InputError
from needlekit.files import dump_versioned, load_versioned, replacing
from needlekit.localization.candidates import find_candidates
from needlekit.localization.cases import LabelledScan
from needlekit.localization.planes import Planes
from needlekit.localization.thin_lines import find_thin_lines
from needlekit.localization.training import losses
from needlekit.localization.training.samples import Example, choose_planes, finder_sample, refiner_sample, trace_mistake
from needlekit.torch_devices import training_precision
from needlekit.volume import Volume

Source = Callable[[Generator, int], list[LabelledScan]]
"""Draws that many cases, all of one size on the coarse grid."""

NEW_CASES, OLD_CASES, REFINER_BATCH, REPLAYED = 6, 1, 34, 4
CHECKPOINT_SECONDS = 60


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float = 2.5e-3
    pretraining_steps: int = 300
    """For this many steps the refiner sees planes along true needles only. Later it sees the finder's proposals too."""
    seed: int = 0

    def rate_at(self, step: int) -> float:
        """Flat until late, so that a run can be made longer when it is resumed."""
        return self.rate * min((step + 1) / min(40, self.steps / 5), 1, 0.02 + (1 - step / self.steps) / 0.4)


class Trainer:
    def __init__(self, networks: nn.ModuleDict, source: Source, schedule: Schedule, device: str = "cpu") -> None:
        self.networks, self.source, self.schedule, self.device = networks.to(device), source, schedule, device
        self.step = 0
        self.recent: deque[Example] = deque(maxlen=250)
        self.mistakes: deque[tuple[Example, Planes]] = deque(maxlen=120)
        self.losses: dict[str, float] = {}
        matrices: list[Tensor] = []
        others: list[Tensor] = []
        for name, weight in networks.named_parameters():
            is_matrix = weight.ndim == 2 and name.endswith("weight") and "head" not in name
            (matrices if is_matrix else others).append(weight)
        self.optimizers = [
            torch.optim.Muon(matrices, weight_decay=0.03, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0),
        ]

    def run(self, checkpoint: Path, identity: str, progress: Progress = no_progress, last: int | None = None) -> None:
        """Train to step `last` or the schedule's end, from the checkpoint if there is one. `identity` names the run."""
        last = last or self.schedule.steps
        if checkpoint.exists():
            self.load(checkpoint, identity)
        saved_at = time.monotonic()
        while self.step < last:
            self.advance()
            progress(self.step / self.schedule.steps, f"Step {self.step} of {self.schedule.steps}")
            if time.monotonic() - saved_at > CHECKPOINT_SECONDS or self.step == last:
                self.save(checkpoint, identity)
                saved_at = time.monotonic()

    def advance(self) -> None:
        rng = np.random.default_rng([self.schedule.seed, self.step])
        new = [Example.of(case) for case in self.source(rng, NEW_CASES)]
        self.recent.extend(new)
        alike = [example for example in self.recent if example.heat.shape == new[0].heat.shape]
        old = [finder_sample(alike[index], rng) for index in rng.integers(len(alike), size=OLD_CASES)]
        logits = self.learn("finder", losses.finder_losses, [*map(finder_sample, new), *old])
        if self.step >= self.schedule.pretraining_steps:
            heats = logits.detach().sigmoid().cpu().numpy()
            for number, example in enumerate(new):
                heat, most = Volume(heats[number, 0], example.scan.coarse.ijk_to_ras), len(example.case.needles) + 2
                example.proposals = (
                    find_thin_lines(example.scan.detail, heat, most) if number % 2 else find_candidates(heat, most)
                )

        self.teach_refiner(rng)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = self.schedule.rate_at(self.step)
            optimizer.step()
            optimizer.zero_grad()
        self.step += 1

    def teach_refiner(self, rng: Generator) -> None:
        chosen = [self.recent[index] for index in rng.integers(len(self.recent), size=REFINER_BATCH)]
        views = [(example, choose_planes(example, rng, 0.45)) for example in chosen]
        if len(self.mistakes) > 20:
            views[:REPLAYED] = [self.mistakes[index] for index in rng.integers(len(self.mistakes), size=REPLAYED)]
        samples = [refiner_sample(*view) for view in views]
        maps, verdicts = (part.detach().cpu().numpy() for part in self.learn("refiner", losses.refiner_losses, samples))
        for (example, planes), sample, own_maps, verdict in zip(views, samples, maps, verdicts, strict=True):
            if sample["verdicts"][0] == 0 and verdict[0] > -1.2 and self.step >= self.schedule.pretraining_steps:
                self.mistakes.append((example, trace_mistake(example, planes, own_maps, rng)))

    def learn(self, name: str, measure: Callable[..., dict[str, Tensor]], samples: list[dict[str, Array]]) -> Tensor:
        batch = {key: torch.from_numpy(np.stack([s[key] for s in samples])).to(self.device) for key in samples[0]}
        with training_precision(self.device):
            outputs = self.networks[name](batch["image"])
        parts = measure(outputs, batch)
        torch.stack(list(parts.values())).sum().backward()
        nn.utils.clip_grad_norm_(self.networks[name].parameters(), 3.0, error_if_nonfinite=True)
        for key, part in parts.items():
            self.losses[key] = 0.98 * self.losses.get(key, part.item()) + 0.02 * part.item()
        return outputs

    def save(self, path: Path, identity: str) -> None:
        tensors = {f"networks/{name}": tensor for name, tensor in self.networks.state_dict().items()}
        for number, optimizer in enumerate(self.optimizers):
            for index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{number}/{index}/{key}": value for key, value in state.items()}
        header = dump_versioned("checkpoint", 1, {"step": self.step, "identity": identity, "losses": self.losses})
        with replacing(path) as scratch:
            save_file({name: tensor.cpu().contiguous() for name, tensor in tensors.items()}, scratch, {"run": header})

    def load(self, path: Path, identity: str) -> None:
        header, tensors = read_checkpoint(path)
        if header["identity"] != identity:
            raise InputError(f"{path} is from a run with other cases or settings. Choose another output folder.")
        self.step, self.losses = header["step"], header["losses"]
        self.networks.load_state_dict(weights_in(tensors))
        for number, optimizer in enumerate(self.optimizers):
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for name, tensor in tensors.items():
                if name.startswith(f"{number}/"):
                    _, index, key = name.split("/")
                    state[int(index)][key] = tensor
            optimizer.load_state_dict(optimizer.state_dict() | {"state": dict(state)})


def read_checkpoint(path: Path) -> tuple[dict, dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            header = load_versioned((file.metadata() or {}).get("run", "{}"), "checkpoint", 1, path.name)
            return header, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(f"The checkpoint {path} is damaged. Delete it to start again.") from error


def weights_in(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix("networks/"): value for name, value in tensors.items() if name.startswith("networks/")}
