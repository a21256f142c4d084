"""Make the model that training starts from, and its windows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from perturblab.core.errors import InputError
from perturblab.core.plugins import plugin_digest
from perturblab.events.data.records import Record, Schema
from perturblab.events.data.schema import check_events
from perturblab.events.encoders.checkpoints import Pretrained, load_pretrained
from perturblab.events.models.model import EventModel, ModelConfig
from perturblab.events.models.storage import read_model
from perturblab.events.models.windows import TokenSpan, Window, cut, with_gold
from perturblab.settings.events import HEADS, Plugins, SystemSettings, TrainingSettings, named_class


def assemble(
    system: SystemSettings,
    settings: TrainingSettings,
    schema: Schema,
    records: Sequence[Record],
    start: Path | None = None,
    plugins: Plugins = (),
    taught: Sequence[Record] = (),
) -> tuple[EventModel, list[Window]]:
    """Start from the system's checkpoint or, given `start`, from that trained model. `taught` are a teacher's."""
    labelled, records = records, [*records, *taught]
    for record in records:
        check_events(record.events, schema, f"record {record.id!r}")
    own_code = [name for registry, name, _ in system.parts() if name not in registry.builtins]
    as_classes = {plugin.__name__ for plugin in plugins if isinstance(plugin, type)}
    plugins = [*own_code, *plugins]
    head = named_class(HEADS, system.head, plugins)
    HEADS.options(head, system.head_options)
    earlier = _read_start(start, system, plugins) if start else None
    encoder, encoder_name, weights = (
        Pretrained(earlier.encoder, earlier.config.encoder, f"{earlier.config.weights}, then trained on other data")
        if earlier
        else load_pretrained(system, plugins, settings.attention_dropout)
    )

    longest = min(system.piece_tokens or settings.max_tokens, encoder.max_tokens or settings.max_tokens) - 2
    size = settings.max_tokens - 2 if system.piece_tokens else longest
    tokenized = [(record, encoder.checkpoint.tokenizer(record.text)) for record in records]
    events = [
        event
        for record, tokens in tokenized
        for window in with_gold(cut(tokens.ids, size), record, tokens)
        for event in window.events
    ]
    if not any(event.mentions for event in events):
        raise InputError("the training records hold no arguments to learn from")
    config = ModelConfig(
        encoder=encoder_name,
        encoder_options=earlier.config.encoder_options if earlier else system.encoder_options,
        head=system.head,
        head_options=system.head_options,
        plugin_digests=[plugin_digest(name) for name in own_code if name.rpartition(":")[2] not in as_classes],
        roles=schema,
        rivals=rival_types(schema, records),
        window=size,
        piece=longest if longest < size else None,
        trigger_width=_widest(event.trigger for event in events if event.trigger),
        argument_width=_widest(mention.span for event in events for mention in event.mentions),
        threshold=system.threshold if isinstance(system.threshold, float) else head.default_threshold,
        mixed_precision=settings.mixed_precision,
        weights=weights,
    )
    model = EventModel(encoder, config, plugins)
    if earlier:
        inherit_head(model, earlier)
    model.head.prepare(labelled)
    windows = []
    for record in records:
        tokens, of_record = model.windows(record.text)
        windows += with_gold(of_record, record, tokens)
    return model, windows


def rival_types(schema: Schema, records: Iterable[Record]) -> tuple[tuple[str, ...], ...]:
    """Groups of types with the same roles, of which no trigger in the records has two."""
    alike: dict[frozenset[str], list[str]] = defaultdict(list)
    for name, roles in schema.items():
        alike[frozenset(roles)].append(name)
    at_trigger: dict[tuple[int, str, int | None], set[str]] = defaultdict(set)
    for index, record in enumerate(records):
        for event in record.events:
            at_trigger[index, event.trigger, event.trigger_start].add(event.type)
    together = [types for types in at_trigger.values() if len(types) > 1]
    groups = (tuple(group) for group in alike.values() if len(group) > 1)
    return tuple(group for group in groups if all(len(types.intersection(group)) < 2 for types in together))


def _widest(spans: Iterable[TokenSpan]) -> int:
    return max((last - first + 1 for first, last in spans), default=1)


def _read_start(start: Path, system: SystemSettings, plugins: Plugins) -> EventModel:
    earlier = read_model(start, plugins)
    name, checkpoint = earlier.config.encoder, earlier.encoder.checkpoint
    layers = checkpoint.layers or checkpoint.config.get("num_hidden_layers")
    is_named = system.encoder in ("auto", name) or (system.encoder, name) == ("bert", "transformers")
    if not is_named or system.layers not in (None, layers):
        raise InputError(f"its encoder is a {layers}-layer {name}, which is not the system's", start)
    return earlier


def inherit_head(model: EventModel, earlier: EventModel) -> None:
    """Take over the weights of a head of the same kind, as far as they fit."""
    if (earlier.config.head, earlier.config.head_options) != (model.config.head, model.config.head_options):
        return
    labels = [(list(one.config.roles.items()), one.config.rivals) for one in (model, earlier)]
    weights = earlier.head.state_dict()
    with torch.no_grad():
        for name, weight in model.head.named_parameters():
            if labels[0] == labels[1] or not name.startswith(model.head.label_modules):
                # The data sets' longest spans differ.
                shared = tuple(slice(min(sizes)) for sizes in zip(weight.shape, weights[name].shape, strict=True))
                weight[shared] = weights[name][shared]
