"""Train without dropout, so that two processes with two passes each must match one with four."""

import os
import sys
from pathlib import Path
from unittest.mock import patch

import torch

from perturblab.events.training.trainer import train
from perturblab.settings.events import FgmSettings, SystemSettings
from tests.events.tiny import QUICK, SCHEMA, toy_records


def train_toy(checkpoint, folder, passes):
    # 13 windows in fours leave one process without a window, and some passes without an event.
    sizes = {"epochs": 2, "batch_size": 4, "accumulation": passes, "evaluations": 1}
    settings = QUICK.model_copy(update=sizes | {"mixed_precision": False})
    system = SystemSettings(checkpoint=str(checkpoint), head="span", fgm=FgmSettings())
    with patch("torch.nn.Dropout.forward", lambda _, values: values):
        return train(system, settings, SCHEMA, toy_records(13), toy_records(4, 1), Path(folder), device="cpu")


if __name__ == "__main__":
    # Meeting through a file opens no port to the network.
    meeting = Path(sys.argv[2]).with_name("meeting").as_uri()
    torch.distributed.init_process_group("gloo", meeting, rank=int(os.environ["RANK"]), world_size=2)
    train_toy(*sys.argv[1:], passes=2)
