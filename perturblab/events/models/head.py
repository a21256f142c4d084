"""What a head is told about its task, and what it must do with the encoder's output."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor, nn

from perturblab.events.data.records import Event, Record, Schema
from perturblab.events.encoders.tokenizer import Tokens
from perturblab.events.models.windows import TokenEvent, Window


@dataclass(frozen=True)
class Task:
    size: int
    """The features of one token."""
    schema: Schema
    trigger_width: int = 1
    argument_width: int = 1
    """The longest spans of the training data, in tokens."""
    rivals: tuple[tuple[str, ...], ...] = ()
    """Groups of event types that have the same roles, and never share a trigger in the training data."""


class Head(nn.Module, ABC):
    """Finds events in features. A subclass's options are the parameters of its `__init__` after `task`.

    `hidden` is (windows, length, size) and `mask` (windows, length). Both hold a special token before and after each
    window's own, so `hidden[row, 1 + n]` belongs to token n. Spans count a window's own tokens.
    """

    default_threshold = 0.0
    finds_triggers = False
    label_modules: tuple[str, ...] = ("",)
    """Prefixes of the weights that belong to one schema, and so start afresh under another. By default, all do."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task

    @abstractmethod
    def loss(self, hidden: Tensor, mask: Tensor, windows: Sequence[Window]) -> Tensor:
        """The sum over the windows, against their gold `events`."""

    @abstractmethod
    def decode(self, hidden: Tensor, mask: Tensor, windows: Sequence[Window]) -> list[list[TokenEvent]]:
        """Each window's candidate events."""

    def prepare(self, records: Sequence[Record]) -> None:
        """Learn what needs no gradient steps from the training records, and keep it in buffers."""

    def hints(self, text: str, tokens: Tokens) -> Sequence[int]:
        """A number for each token, worked out from the whole text, which the windows then carry."""
        return ()

    def select(self, text: str, candidates: Sequence[Event], threshold: float) -> tuple[Event, ...]:
        """Which of a whole text's events and arguments to report."""
        kept = []
        for event in candidates:
            arguments = tuple(one for one in event.arguments if (one.confidence or 0) >= threshold)
            if (event.confidence or 0) >= threshold and (arguments or event.trigger):
                kept.append(replace(event, arguments=arguments))
        return tuple(kept)
