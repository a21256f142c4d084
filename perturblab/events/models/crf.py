"""pytorch-crf's CRF with the same parameters and answers, and faster recursions."""

from typing import Any

import torch
import torchcrf
from torch import Tensor
from torch.nn import functional

from perturblab.core.runtime import with_float64

# While every tag keeps this much mass, what float64 loses to underflow stays far below its rounding error.
_SAFE_MASS = torch.finfo(torch.float64).tiny ** (1 / 3)
# Up to this batch size × tags³, a GPU adds a token's sums up in less time than it takes to start their kernels.
_FEW_SUMS = 300_000


class CRF(torchcrf.CRF):
    """The library's hooks take time first: emissions (length, batch, tags), and masks without holes."""

    def marginals(self, emissions: Tensor, mask: Tensor) -> Tensor:
        """The probability of each tag at each position, shaped as `emissions`."""
        with torch.enable_grad():
            scores = emissions.detach().requires_grad_()
            arranged = (scores.transpose(0, 1), mask.T) if self.batch_first else (scores, mask)
            return torch.autograd.grad(self._compute_normalizer(*arranged, learn=False).sum(), scores)[0]

    def _validate(self, emissions: Tensor, tags: Tensor | None = None, mask: Tensor | None = None) -> None:
        super()._validate(emissions, tags, mask)
        if mask is not None and (mask.int().diff(dim=int(self.batch_first)) > 0).any():
            raise ValueError("mask must be on for a prefix of each sequence")

    def _compute_score(self, emissions: Tensor, tags: Tensor, mask: Tensor) -> Tensor:
        mask = mask.bool()
        tags = tags * mask  # padding may hold any label, such as -100
        emitted = emissions.gather(2, tags[..., None])[..., 0].where(mask, 0).sum(0)
        moved = self.transitions[tags[:-1], tags[1:]].where(mask[1:], 0).sum(0)
        last = tags.gather(0, mask.sum(0, keepdim=True) - 1)[0]
        return self.start_transitions[tags[0]] + emitted + moved + self.end_transitions[last]

    def _compute_normalizer(self, emissions: Tensor, mask: Tensor, learn: bool = True) -> Tensor:
        mask = mask.bool()
        weights = self.start_transitions, self.end_transitions, self.transitions
        inputs = emissions, *(weight if learn else weight.detach() for weight in weights), mask
        if emissions.is_cuda and emissions.shape[1] * self.num_tags**3 <= _FEW_SUMS:
            return log_partition_by_halves(*inputs)
        normalizer, least_mass = _LogPartition.apply(*(one.to(with_float64(emissions.device)) for one in inputs))
        if least_mass >= _SAFE_MASS:
            return normalizer.to(emissions.device)
        return super()._compute_normalizer(emissions, mask)

    @torch.no_grad()
    def _viterbi_decode(self, emissions: Tensor, mask: Tensor) -> list[list[int]]:
        """Keep only the best scores going forward: a predecessor is needed for just one tag a step, going back."""
        length, batch, _ = emissions.shape
        best = emissions.to(self.transitions.dtype, memory_format=torch.contiguous_format, copy=True)
        best[0] += self.start_transitions
        steps, moves = best.unbind(), best.new_empty(batch, *self.transitions.shape)
        for step in range(1, length):
            steps[step].add_(torch.add(steps[step - 1][..., None], self.transitions, out=moves).amax(1))

        # An extra tag stands for everything past the end, and is reached by the end transitions.
        arrivals = torch.cat([self.transitions.T, self.end_transitions[None]])
        tags = torch.full((length + 1, batch), self.num_tags, device=best.device)
        path, valid = tags.unbind(), mask.bool().unbind()
        for step in reversed(range(length)):
            torch.where(valid[step], (steps[step] + arrivals[path[step + 1]]).argmax(1), path[-1], out=path[step])
        return [row[:count] for row, count in zip(tags.T.tolist(), mask.sum(0).tolist(), strict=True)]


def log_partition_by_halves(emissions: Tensor, start: Tensor, end: Tensor, transitions: Tensor, mask: Tensor) -> Tensor:
    """Join neighbouring stretches of tokens, all at once: log₂(length) rounds in place of one a token.

    A stretch holds the score from each tag before it to each tag at its end.
    """
    stretches = torch.cat([start.expand_as(transitions)[None], transitions.expand(len(emissions) - 1, -1, -1)])
    stretches = stretches[:, None] + emissions[:, :, None]
    while (count := len(stretches)) > 1:
        paired = count - count % 2
        left, right = stretches[:paired].unflatten(0, (-1, 2)).unbind(1)
        joined = (left[..., None] + right[..., None, :, :]).logsumexp(3).where(mask[1::2, :, None, None], left)
        stretches, mask = torch.cat([joined, stretches[paired:]]), mask[::2]
    return (stretches[0, :, 0] + end).logsumexp(1)


class _LogPartition(torch.autograd.Function):
    """The scaled forward-backward algorithm (Rabiner 1989): one matrix product a step, and no exponentials.

    Also returns the least mass that reached any tag, which tells whether underflow can have mattered.
    """

    @staticmethod
    def forward(
        ctx: Any, emissions: Tensor, start: Tensor, end: Tensor, transitions: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        valid = mask[..., None]
        last = valid & ~functional.pad(valid[1:], (0, 0, 0, 0, 0, 1))
        ceilings = transitions.amax(0).double()
        moves = (transitions - ceilings).exp()
        scores = emissions.to(torch.float64, memory_format=torch.contiguous_format, copy=True)
        scores[0] += start
        scores[1:] += ceilings
        scores.addcmul_(last, end).masked_fill_(~valid, 0)
        peaks = scores.amax(2, keepdim=True)
        weights = scores.sub_(peaks).exp_()

        arriving, alphas, totals = torch.ones_like(weights), torch.empty_like(weights), torch.empty_like(peaks)
        previous = None
        for mass, weight, alpha, total in zip(arriving, weights, alphas, totals, strict=True):
            if previous is not None:
                torch.mm(previous, moves, out=mass)
            torch.sum(torch.mul(mass, weight, out=alpha), 1, keepdim=True, out=total)
            previous = alpha.div_(total)

        ctx.save_for_backward(alphas, weights.div_(totals), moves, last)
        least_mass = arriving.masked_fill_(~valid, 1).min()
        ctx.mark_non_differentiable(least_mass)
        return (totals.log() + peaks).where(valid, 0).sum((0, 2)).to(transitions.dtype), least_mass

    @staticmethod
    def backward(ctx: Any, upstream: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        alphas, weights, moves, last = ctx.saved_tensors
        betas = (last * upstream.double()[:, None]).expand_as(alphas).contiguous()
        leaving = torch.empty_like(betas[1:])
        beta, weight, message, back = betas.unbind(), weights.unbind(), leaving.unbind(), moves.T
        for step in reversed(range(len(leaving))):
            beta[step].addmm_(torch.mul(beta[step + 1], weight[step + 1], out=message[step]), back)
        marginals = betas.mul_(alphas).to(upstream.dtype)
        if not any(ctx.needs_input_grad[1:]):
            return marginals, None, None, None, None
        pairs = (alphas[:-1].flatten(0, 1).T @ leaving.flatten(0, 1)).mul_(moves).to(upstream.dtype)
        return marginals, marginals[0].sum(0), (marginals * last).sum((0, 1)), pairs, None
