"""Make the model that training starts from, and its windows."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import torch

from perturblab.core.errors import InputError
from perturblab.events.data.records import Record, Schema
from perturblab.events.encoders.checkpoints import Pretrained, load_pretrained
from perturblab.events.models.model import EventModel, ModelConfig
from perturblab.events.models.storage import read_model
from perturblab.events.models.windows import Span, Window, cut_labelled
from perturblab.settings.events import SystemSettings, TrainingSettings


def assemble(
    system: SystemSettings, settings: TrainingSettings, schema: Schema, records: Sequence[Record], start: Path | None
) -> tuple[EventModel, list[Window]]:
    """Start from the system's checkpoint or, given `start`, from that trained model."""
    earlier = _read_start(start, system) if start else None
    encoder, tokenizer, weights = (
        Pretrained(earlier.encoder, earlier.tokenizer, f"{earlier.config.weights}, then trained on other data")
        if earlier
        else load_pretrained(system)
    )
    size = encoder.window_size(settings.max_tokens) - 2
    windows = [window for record in records for window in cut_labelled(record, tokenizer(record.text), size)]
    events = [event for window in windows for event in window.events]
    if not any(event.mentions for event in events):
        raise InputError("the training records hold no arguments to learn from")
    for event in events:
        if event.type not in schema or any(mention.role not in schema[event.type] for mention in event.mentions):
            raise InputError(f"the schema lacks the event type {event.type!r}, or one of its roles")

    config = ModelConfig(
        head=system.head,
        roles=schema,
        window=size,
        trigger_width=_widest(event.trigger for event in events if event.trigger),
        argument_width=_widest(mention.span for event in events for mention in event.mentions),
        threshold=system.threshold,
        mixed_precision=settings.mixed_precision,
        weights=weights,
    )
    model = EventModel(encoder, tokenizer, config)
    if earlier and earlier.config.head == system.head:
        _inherit_head(model, earlier)
    return model, windows


def _widest(spans: Iterable[Span]) -> int:
    return max((last - first + 1 for first, last in spans), default=1)


def _read_start(start: Path, system: SystemSettings) -> EventModel:
    earlier = read_model(start)
    architecture, layers = earlier.encoder.config.architecture, len(earlier.encoder.layers)
    if architecture != system.encoder or layers != (system.layers or layers):
        raise InputError(f"its encoder is a {layers}-layer {architecture}, which is not the system's", start)
    return earlier


def _inherit_head(model: EventModel, earlier: EventModel) -> None:
    same_labels = list(model.config.roles.items()) == list(earlier.config.roles.items())
    weights = earlier.head.state_dict()
    with torch.no_grad():
        for name, weight in model.head.named_parameters():
            if same_labels or not name.startswith(model.head.label_modules):
                shared = min(len(weight), len(weights[name]))  # the data sets' longest spans differ
                weight[:shared] = weights[name][:shared]
