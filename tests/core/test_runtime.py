import pytest
import torch

from perturblab.core.errors import InputError
from perturblab.core.runtime import choose_device


@pytest.mark.parametrize(("gpus", "mps", "chosen"), [(2, True, "cuda"), (0, True, "mps"), (0, False, "cpu")])
def test_auto_takes_the_best_device_present(monkeypatch, gpus, mps, chosen):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert choose_device() == torch.device(chosen)
    assert choose_device("cpu") == torch.device("cpu")


@pytest.mark.parametrize("name", ["cuda:99", "gpu", "cuda:x"])
def test_a_named_device_never_falls_back(name):
    with pytest.raises(InputError, match=name):
        choose_device(name)
