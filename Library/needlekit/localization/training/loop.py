"""The training loop, which both networks share so that each simulated scan is used by both."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from needlekit.arrays import Progress, no_progress
from needlekit.errors import InputError
from needlekit.files import dump_versioned, load_versioned, replacing
from needlekit.localization.training import losses
from needlekit.localization.training.batches import SMALL_BATCHES, Answers, BatchMaker, BatchSizes, Source
from needlekit.localization.training.feeding import feeding
from needlekit.torch_devices import training_precision

MISTAKEN_LOGIT = -1.2
"""A view with no needle counts as a mistake if the refiner's verdict is above this."""
CHECKPOINT_SECONDS = 60


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float = 2.5e-3
    pretraining_steps: int = 300
    """For this many steps the refiner sees planes along true needles only. Later it sees the finder's proposals too."""
    seed: int = 0
    batches: BatchSizes = SMALL_BATCHES
    workers: int = 0
    """How many other processes make the batches."""

    def rate_at(self, step: int) -> float:
        """Flat until late, so that a run can be made longer when it is resumed."""
        return self.rate * min((step + 1) / min(40, self.steps / 5), 1, 0.02 + (1 - step / self.steps) / 0.4)


class Trainer:
    def __init__(self, networks: nn.ModuleDict, source: Source, schedule: Schedule, device: str = "cpu") -> None:
        self.networks, self.source, self.schedule, self.device = networks.to(device), source, schedule, device
        self.step = 0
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
        for _ in self.steps_until(last):
            progress(self.step / self.schedule.steps, f"Step {self.step} of {self.schedule.steps}")
            if time.monotonic() - saved_at > CHECKPOINT_SECONDS or self.step == last:
                self.save(checkpoint, identity)
                saved_at = time.monotonic()

    def steps_until(self, last: int) -> Iterator[int]:
        """Trains, and gives the number of each step when it is done."""
        maker = BatchMaker(self.source, self.schedule.batches)
        with feeding(maker, [self.schedule.seed, self.step], self.schedule.workers) as batches:
            while self.step < last:
                batch, reply = next(batches)
                answers = self.advance(batch.finder, batch.refiner)
                reply(answers if self.step > self.schedule.pretraining_steps else None)
                yield self.step

    def advance(self, scans: dict[str, Tensor], views: dict[str, Tensor]) -> Answers:
        logits = self.learn("finder", losses.finder_losses, scans)
        maps, verdicts = self.learn("refiner", losses.refiner_losses, views)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = self.schedule.rate_at(self.step)
            optimizer.step()
            optimizer.zero_grad()
        self.step += 1

        heats = logits.detach()[: self.schedule.batches.new_scans, 0].sigmoid().half().cpu().numpy()
        is_mistaken = (views["verdicts"][:, 0] == 0) & (verdicts[:, 0].cpu() > MISTAKEN_LOGIT)
        mistaken = is_mistaken.nonzero()[:, 0].tolist()
        return Answers(heats, dict(zip(mistaken, maps.detach()[mistaken].cpu().numpy(), strict=True)))

    def learn(self, name: str, measure: Callable[..., dict[str, Tensor]], batch: dict[str, Tensor]) -> Any:
        batch = {key: tensor.to(self.device).float() for key, tensor in batch.items()}
        with training_precision(self.device):
            outputs = self.networks[name](batch["image"])
        parts = measure(outputs, batch)
        values = torch.stack(list(parts.values()))
        values.sum().backward()
        nn.utils.clip_grad_norm_(self.networks[name].parameters(), 3.0, error_if_nonfinite=True)
        for key, value in zip(parts, values.tolist(), strict=True):
            self.losses[key] = 0.98 * self.losses.get(key, value) + 0.02 * value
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
