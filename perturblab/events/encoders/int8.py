"""An encoder's weights as 8-bit integers, run by ONNX Runtime on the CPU."""

import logging
import tempfile
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from perturblab.core.errors import InputError
from perturblab.events.encoders.base import Encoder

_TOLERANCE = 0.5


class Int8Encoder(Encoder):
    """Converts in a few seconds, so nothing is stored that could go stale."""

    def __init__(self, encoder: Encoder) -> None:
        import onnxruntime
        from onnxruntime.quantization import quantize_dynamic

        super().__init__(encoder.checkpoint)
        self.source, self.size, self.max_tokens = type(encoder), encoder.size, encoder.max_tokens
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the head needs the cores in turn
        with tempfile.TemporaryDirectory() as scratch:
            exact, small = Path(scratch, "exact.onnx"), Path(scratch, "int8.onnx")
            _export(encoder, exact)
            # The quantizer logs advice through the root logger, which gives that logger a handler if it has none.
            logging.root.addHandler(silence := logging.NullHandler())
            try:
                # Without VNNI, products of full 8-bit numbers saturate.
                narrow = not torch.cpu._is_vnni_supported()
                quantize_dynamic(exact, small, ["MatMul"], per_channel=True, reduce_range=narrow)
            finally:
                logging.root.removeHandler(silence)
            self._session = onnxruntime.InferenceSession(small, options, providers=["CPUExecutionProvider"])
        self._check(encoder)

    @torch.no_grad()
    def _check(self, encoder: Encoder) -> None:
        """Tracing can fix the sample's length in the graph, and some encoders' features are too uneven for 8 bits."""
        tokenizer = self.checkpoint.tokenizer
        ids = torch.tensor([[tokenizer.first, *tokenizer("两国海军在北港演习 drill 2").ids[:12], tokenizer.last]])
        exact = encoder.read(ids, ids >= 0)
        try:
            is_close = (self.read(ids, ids >= 0) - exact).norm() < _TOLERANCE * exact.norm()
        except Exception:  # ONNX Runtime's errors have no other common base
            is_close = torch.tensor(False)
        if not is_close:
            raise InputError("this encoder gives other answers in int8; extract without it")

    def read(self, ids: Tensor, mask: Tensor, shift: Tensor | None = None) -> Tensor:
        """Row by row: the scales come from the input, and must not depend on a text's company."""
        rows = (row[real][None].numpy() for row, real in zip(ids, mask, strict=True))
        hidden = [torch.from_numpy(self._session.run(None, {"ids": row})[0][0]) for row in rows]
        return pad_sequence(hidden, batch_first=True)

    def embed(self, ids: Tensor) -> Tensor:
        raise InputError("an int8 encoder cannot be trained")

    def forward(self, embedded: Tensor, mask: Tensor) -> Tensor:
        raise InputError("an int8 encoder cannot be trained")


class _Unpadded(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, ids: Tensor) -> Tensor:
        return self.encoder.read(ids, ids >= 0)


def _export(encoder: Encoder, path: Path) -> None:
    """By tracing, which takes a tenth of the time of torch.export. With gradients on, layers use plain operators."""
    ids = torch.full((1, 3), encoder.checkpoint.tokenizer.first)
    try:
        with warnings.catch_warnings(action="ignore"), torch.enable_grad():
            lengths = {"ids": {1: "length"}}
            torch.onnx.export(
                _Unpadded(encoder).eval(), (ids,), path, input_names=["ids"], dynamic_axes=lengths, dynamo=False
            )
    except (RuntimeError, TypeError, IndexError) as error:
        gist = str(error).strip().partition("\n")[0]
        raise InputError(f"this encoder cannot be converted to int8: {gist}") from None
