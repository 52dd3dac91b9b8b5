"""The choice of device and precision."""

import torch

from emberwatch.errors import EmberwatchError


def select_device(name: str) -> torch.device:
    """Return the device that `train.device` names. `auto` is a GPU if there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise EmberwatchError(f"The device {name} is not available. Set train.device to auto or cpu.") from error


def has_bf16(device: torch.device) -> bool:
    """Return True if bf16 runs in hardware. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
