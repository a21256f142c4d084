import pytest
import torch

from perturblab.events.training.assembly import assemble
from perturblab.events.training.learner import Learner
from perturblab.events.training.schedule import Schedule
from perturblab.settings.events import FgmSettings, SystemSettings
from tests.events.tiny import QUICK, SCHEMA, toy_records


def without_dropout(checkpoint, head="crf"):
    torch.manual_seed(0)
    model, windows = assemble(
        SystemSettings(checkpoint=str(checkpoint), head=head), QUICK, SCHEMA, toy_records(7), None
    )
    model.eval().train = lambda: model
    return model, windows


def step_gradients(model, windows, settings, fgm):
    learner, seen = Learner(model, settings, fgm, "cpu"), []
    learner.optimizer.register_step_pre_hook(lambda *_: seen.extend(one.grad.clone() for one in model.parameters()))
    learner.step(windows, 1.0)
    return seen


@pytest.mark.parametrize("fgm", [FgmSettings(), FgmSettings(clean_loss=True), FgmSettings(step="sign", epsilon=0.01)])
def test_fgm_equals_the_textbooks_attack_on_the_embedding_table(checkpoint, fgm):
    model, windows = without_dropout(checkpoint)
    batch, table = model.batch(windows), model.encoder.words
    (model(batch) / len(windows)).backward()
    table.data += fgm.epsilon * (table.grad.sign() if fgm.step == "sign" else table.grad / table.grad.norm())
    if not fgm.clean_loss:
        model.zero_grad()
    (model(batch) / len(windows)).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    ours = step_gradients(*without_dropout(checkpoint), QUICK, fgm)
    torch.testing.assert_close(ours, [one.grad for one in model.parameters()])


@pytest.mark.parametrize("head", ["crf", "span"])
@pytest.mark.parametrize("passes", [3, 10])
def test_accumulation_gives_the_gradients_of_one_pass(checkpoint, head, passes):
    split = QUICK.model_copy(update={"accumulation": passes})
    one, several = (step_gradients(*without_dropout(checkpoint, head), settings, None) for settings in (QUICK, split))
    torch.testing.assert_close(several, one)


def test_frozen_embeddings_stay_while_fgm_trains_the_rest(checkpoint):
    model, windows = without_dropout(checkpoint)
    words, norm = model.encoder.words.clone(), model.encoder.norm.weight.clone()
    Learner(model, QUICK.model_copy(update={"freeze_embeddings": True}), FgmSettings(), "cpu").step(windows, 1.0)
    assert torch.equal(model.encoder.words, words)
    assert not torch.equal(model.encoder.norm.weight, norm)


def test_each_epoch_reads_every_window_once_with_little_padding(checkpoint):
    _, windows = assemble(SystemSettings(checkpoint=str(checkpoint)), QUICK, SCHEMA, toy_records(203), None)
    schedule = Schedule(windows, QUICK, seed=0)
    batches = list(schedule.batches())
    assert len(batches) == schedule.steps == 26 * QUICK.epochs
    assert sorted(id(window) for batch in batches[26:52] for window in batch) == sorted(map(id, windows))
    assert batches[:26] != batches[26:52]
    assert list(schedule.batches(done=30)) == batches[30:]
    padded = sum(len(batch) * max(len(window.ids) for window in batch) for batch in batches[:26])
    assert padded < 1.15 * sum(len(window.ids) for window in windows)
    assert all(0 < schedule.rate(step) <= 1 for step in range(1, schedule.steps + 1))
