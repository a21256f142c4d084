"""Tiny models, trained once. torch is imported only by the tests that ask for them."""

import pytest


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    from tests.events.tiny import write_checkpoint

    folder = tmp_path_factory.mktemp("checkpoints") / "tiny"
    write_checkpoint(folder, spread=0.1)
    return folder


def _trained(checkpoint, head):
    from perturblab.events.training.trainer import train
    from perturblab.settings.events import SystemSettings
    from tests.events.tiny import QUICK, SCHEMA, toy_records

    folder, system = checkpoint.with_name(head), SystemSettings(checkpoint=str(checkpoint), head=head)
    train(system, QUICK, SCHEMA, toy_records(128), toy_records(16, seed=1), folder)
    return folder


@pytest.fixture(scope="session")
def span_model(checkpoint):
    return _trained(checkpoint, "span")


@pytest.fixture(scope="session")
def crf_model(checkpoint):
    return _trained(checkpoint, "crf")
