"""The training device, the learning rate schedule and seeding."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray

log = logging.getLogger(__name__)

_WARM_UP_STEPS = 20
_MIN_STEPS = 40  # taken even if the time is up: fewer leave no model at all
_FINISHING_SECONDS, _INDEXING_SECONDS_PER_ITEM = 0.3, 4e-5


class Hardware(NamedTuple):
    device: torch.device
    precision: torch.dtype

    @classmethod
    def best(cls) -> "Hardware":
        """bfloat16 only where it is native: emulated, it is slower than float32."""
        if torch.cuda.is_available() and _gpu_works():
            device, native = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            device, native = "cpu", torch.cpu.get_capabilities().get("avx512_bf16", False)
        return cls(torch.device(device), torch.bfloat16 if native else torch.float32)

    def tensor(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.from_numpy(array).to(self.device)


def _gpu_works() -> bool:
    """A GPU counts as available even if this build of torch has no kernels for it."""
    try:
        ones = torch.ones(8, 8, device="cuda")
        (ones @ ones).sum().item()  # CUDA reports errors only when a result is read
    except RuntimeError as error:
        log.warning("training on the CPU, because torch cannot use the GPU: %s", error)
        return False
    return True


def schedule(steps: float, deadline: float, catalogue_size: int) -> Iterator[float]:
    """Each step's learning rate factor. It is zero after `steps`, or in time to index the items."""
    started, step, progress = time.monotonic(), 0, 0.0
    finishing = _FINISHING_SECONDS + _INDEXING_SECONDS_PER_ITEM * catalogue_size
    seconds = max(deadline - started - finishing, (deadline - started) / 2, 1e-9)
    while progress < 1:
        step += 1
        yield min(step / _WARM_UP_STEPS, 1) * (1 - progress)
        spent = (time.monotonic() - started) / seconds
        progress = min(max(step / steps, spent), step / _MIN_STEPS)


@contextmanager
def seeded(seed: int, batch_size: int) -> Iterator[None]:
    """Also keeps to as many threads as a batch can keep busy."""
    threads = torch.get_num_threads()
    torch.set_num_threads(min(threads, max(batch_size // 256, 1)))
    torch.manual_seed(seed)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
