"""Seeding. None of this opens the GPU."""

from collections.abc import Iterable

import torch

from anygpu.module.devices import Device, check_device

__all__ = [
    "default_generators",
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "manual_seed",
    "manual_seed_all",
    "seed",
    "seed_all",
    "set_rng_state",
    "set_rng_state_all",
]

# Its one item is added when the device is registered.
default_generators: list[torch.Generator] = []


def manual_seed(seed: int) -> None:
    default_generators[0].manual_seed(int(seed))


def seed() -> None:
    default_generators[0].seed()


manual_seed_all = manual_seed
seed_all = seed


def initial_seed() -> int:
    return default_generators[0].initial_seed()


def get_rng_state(device: Device = None) -> torch.Tensor:
    check_device(device)
    return default_generators[0].get_state()


def set_rng_state(new_state: torch.Tensor, device: Device = None) -> None:
    check_device(device)
    default_generators[0].set_state(new_state)


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state()]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
