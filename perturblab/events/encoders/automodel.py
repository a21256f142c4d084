"""Any encoder that transformers knows, through AutoModel. Code that a checkpoint brings or names is never run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from perturblab.core.errors import InputError
from perturblab.core.runtime import attention_kernels
from perturblab.events.encoders.base import Checkpoint, Encoder

# An "implementation" can name a kernel on the hub, which transformers would fetch and run.
_NAMES_CODE = ("auto_map", "implementation", "quantization_config")


class AutoEncoder(Encoder):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        with quiet_transformers():
            self.network = _build(checkpoint)
        config = self.network.config
        self.size = config.hidden_size
        # RoBERTa's positions count from after its padding id.
        table = getattr(getattr(self.network, "embeddings", None), "position_embeddings", None)
        padding = getattr(table, "padding_idx", None)
        if (positions := getattr(config, "max_position_embeddings", 0)) > 0:
            self.max_tokens = positions - (0 if padding is None else padding + 1)

    def embed(self, ids: Tensor) -> Tensor:
        return self.network.get_input_embeddings()(ids)

    def forward(self, embedded: Tensor, mask: Tensor) -> Tensor:
        with attention_kernels(embedded.device):
            return self.network(inputs_embeds=embedded, attention_mask=mask.long(), return_dict=True).last_hidden_state

    def word_table(self) -> Tensor:
        return self.network.get_input_embeddings().weight


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Its report of unused weights lists every cut layer, and looks like a failure."""
    from transformers.utils import logging

    level = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(level)


def auto_config(fields: dict[str, Any], layers: int | None = None) -> Any:
    from transformers import CONFIG_MAPPING

    if (kind := fields.get("model_type", "bert")) not in CONFIG_MAPPING:
        raise InputError(f"transformers has no model of type {kind!r}; for your own code, name it as the encoder")
    fields = _without_code(fields)
    if layers and "layer_types" in fields:
        fields["layer_types"] = fields["layer_types"][:layers]
    config = CONFIG_MAPPING[kind].from_dict(fields)
    if config.is_encoder_decoder:
        raise InputError(f"a model of type {kind} has a decoder; choose a checkpoint that is only an encoder")
    if layers and layers > config.num_hidden_layers:
        raise InputError(f"the checkpoint has {config.num_hidden_layers} layers, but layers is {layers}")
    if layers:
        config.num_hidden_layers = layers
    return config


def _without_code(fields: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in fields.items() if not any(word in str(key) for word in _NAMES_CODE)}
    return {key: _without_code(value) if isinstance(value, dict) else value for key, value in kept.items()}


def _build(checkpoint: Checkpoint) -> Any:
    from transformers import AutoModel
    from transformers.initialization import no_init_weights

    config = auto_config(checkpoint.config, checkpoint.layers)
    options: dict[str, Any] = {"trust_remote_code": False, "dtype": torch.float32}
    if checkpoint.folder is None:
        with no_init_weights():
            network = AutoModel.from_config(config, **options)
    else:
        network, report = AutoModel.from_pretrained(
            checkpoint.folder, config=config, local_files_only=True, output_loading_info=True, **options
        )
        if missing := sorted(name for name in report["missing_keys"] if not name.startswith("pooler.")):
            raise InputError(f"the checkpoint lacks the weight {missing[0]}", checkpoint.folder)
    if getattr(network, "pooler", None) is not None:
        network.pooler = None
    return network
