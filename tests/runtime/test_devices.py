"""With a fake GPU: no test here has run on a real one."""

import pytest
import torch

from thawline_plugins.neural.running import Hardware


@pytest.mark.parametrize(("has_kernels", "device"), [(True, "cuda"), (False, "cpu")])
def test_a_gpu_is_used_only_if_torch_has_kernels_for_it(monkeypatch, caplog, has_kernels, device):
    def ones(*shape, device):
        if not has_kernels:
            raise torch.AcceleratorError("CUDA error: no kernel image is available")
        return torch.zeros(shape)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    monkeypatch.setattr(torch, "ones", ones)
    assert Hardware.best().device.type == device
    assert ("no kernel image" in caplog.text) != has_kernels
