from itertools import product

import pytest
import torch
import torchcrf

from perturblab.events.models.crf import CRF, log_partition_by_halves

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def problem(tags, lengths, scale, seed, batch_first=True):
    torch.manual_seed(seed)
    crf = CRF(tags, batch_first).double()
    for parameter in crf.parameters():
        torch.nn.init.normal_(parameter, std=scale)
    emissions = scale * torch.randn(len(lengths), max(lengths), tags, dtype=torch.float64)
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    return crf, emissions, torch.randint(tags, mask.shape), mask


def loss_and_gradients(crf, emissions, tags, mask):
    emissions = emissions.detach().requires_grad_()
    losses = crf(emissions, tags, mask, reduction="none")
    weighted = losses @ torch.arange(1, len(losses) + 1).to(losses)
    return losses, *torch.autograd.grad(weighted, [emissions, *crf.parameters()], materialize_grads=True)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("scale", [0.1, 3, 30, 100, 1e4])
@pytest.mark.parametrize("lengths", [[1], [9, 1, 4, 9]])
def test_loss_gradients_and_decoding_equal_the_librarys(lengths, scale, batch_first, device):
    for seed in range(3):
        crf, *inputs = problem(7, lengths, scale, seed, batch_first)
        emissions, tags, mask = (one.to(device) if batch_first else one.to(device).transpose(0, 1) for one in inputs)
        library = torchcrf.CRF(7, batch_first).double().to(device)
        library.load_state_dict(crf.to(device).state_dict())
        expected = loss_and_gradients(library, emissions, tags, mask)
        torch.testing.assert_close(loss_and_gradients(crf, emissions, tags, mask), expected)
        assert crf.decode(emissions, mask) == library.decode(emissions, mask)


@pytest.mark.parametrize("scale", [1, 50, 1e3])
def test_loss_marginals_and_decoding_equal_brute_force(scale):
    crf, emissions, tags, mask = problem(3, [4, 2], scale, 0)
    losses, marginals = crf(emissions, tags, mask, reduction="none"), crf.marginals(emissions, mask)
    for row, length in enumerate([4, 2]):
        paths = torch.tensor(list(product(range(3), repeat=length)))
        scores = emissions[row, torch.arange(length), paths].sum(1) + crf.transitions[paths[:, :-1], paths[:, 1:]].sum(
            1
        )
        scores += crf.start_transitions[paths[:, 0]] + crf.end_transitions[paths[:, -1]]
        gold = paths.tolist().index(tags[row, :length].tolist())
        torch.testing.assert_close(losses[row], scores.log_softmax(0)[gold])
        expected = torch.einsum("p,ptk->tk", scores.softmax(0), torch.nn.functional.one_hot(paths).double())
        torch.testing.assert_close(marginals[row, :length], expected)
        assert crf.decode(emissions, mask)[row] == paths[scores.argmax()].tolist()


@pytest.mark.parametrize("scale", [1, 1e4])
@pytest.mark.parametrize("longest", [1, 2, 7, 16, 21])
def test_the_gpus_recursion_equals_the_librarys_at_every_length(longest, scale):
    crf, emissions, _, mask = problem(4, range(1, longest + 1), scale, 0)
    emissions, mask = emissions.transpose(0, 1).requires_grad_(), mask.T
    ours = log_partition_by_halves(emissions, crf.start_transitions, crf.end_transitions, crf.transitions, mask)
    theirs = torchcrf.CRF._compute_normalizer(crf, emissions, mask)
    inputs = [emissions, *crf.parameters()]
    gradients = [torch.autograd.grad(one.sum(), inputs, materialize_grads=True) for one in (ours, theirs)]
    torch.testing.assert_close((ours, gradients[0]), (theirs, gradients[1]))


def test_a_path_that_underflows_at_first_can_still_win():
    crf = CRF(2, batch_first=True)
    crf.load_state_dict({name: torch.zeros_like(weight) for name, weight in crf.state_dict().items()})
    crf.transitions.data = torch.tensor([[0, -1e4], [-1e4, 0]])
    emissions = torch.tensor([[[0.0, -900], [0, 2000]]])
    assert crf(emissions, torch.tensor([[1, 1]])).item() == pytest.approx(0)


def test_float32_at_duees_size_equals_the_library():
    crf, emissions, tags, mask = problem(435, [12, 5], 2, 0)
    library = torchcrf.CRF(435, batch_first=True)
    library.load_state_dict(crf.float().state_dict())
    ours, theirs = (loss_and_gradients(one, emissions.float(), tags, mask) for one in (crf, library))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-5)


def test_padding_may_hold_any_label_but_a_mask_no_holes():
    crf, emissions, tags, mask = problem(4, [5, 2], 1, 0)
    assert crf(emissions, tags.where(mask, -100), mask) == crf(emissions, tags, mask)
    mask[0, 2] = False
    with pytest.raises(ValueError, match="prefix"):
        crf(emissions, tags, mask)
