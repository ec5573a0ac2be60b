"""Where torch computes: on a CUDA GPU if there is one, and otherwise on the CPU."""

import torch

from needlekit.errors import InputError


def choose_device(device: str = "auto") -> str:
    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if device != "cpu" and not (device == "cuda" and torch.cuda.is_available()):
        raise InputError(f"torch finds no device called {device} here. Use cpu.")
    return device


def training_precision(device: str) -> torch.autocast:
    """Computes in bfloat16 where the hardware has it. Where it is emulated, it is far slower than float32."""
    is_native = torch.cuda.is_bf16_supported(False) if device == "cuda" else torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device, torch.bfloat16, enabled=is_native)
