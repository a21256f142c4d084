"""What a head does with the encoder's output."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor, nn

from perturblab.events.data.records import Event
from perturblab.events.models.windows import TokenEvent, Window


class Head(nn.Module, ABC):
    """`hidden` is (windows, length, size) and `mask` (windows, length); both include [CLS] and [SEP]."""

    label_modules: tuple[str, ...]
    """The modules whose weights belong to one schema, and so start afresh under another."""

    @abstractmethod
    def targets(self, windows: Sequence[Window]) -> list[Tensor]:
        """The windows' gold events, as `loss` takes them."""

    @abstractmethod
    def loss(self, hidden: Tensor, mask: Tensor, targets: list[Tensor]) -> Tensor:
        """The sum over the windows."""

    @abstractmethod
    def decode(self, hidden: Tensor, mask: Tensor) -> list[list[TokenEvent]]:
        """Each window's events."""

    def select(self, candidates: tuple[Event, ...]) -> tuple[Event, ...]:
        """Which of a whole text's events to report."""
        return candidates
