"""Settings of the event extractors and their training."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from perturblab.settings.base import Name, OptionalPath, Section

Architecture = Literal["bert", "nezha", "roformer"]


class FgmSettings(Section):
    """Adversarial training on the word embeddings."""

    epsilon: PositiveFloat = 0.5
    step: Literal["l2", "sign"] = "l2"
    clean_loss: bool = False


class SystemSettings(Section):
    """One extractor: an encoder, a head and, optionally, FGM."""

    encoder: Architecture = "bert"
    checkpoint: str = Field(default="google-bert/bert-base-chinese", min_length=1)
    layers: PositiveInt | None = None
    head: Literal["crf", "span"] = "crf"
    fgm: FgmSettings | None = None
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.25
    """The lowest confidence that the span head reports."""


class TrainingSettings(Section):
    """The defaults are the paper's, where it states them."""

    epochs: PositiveInt = 20
    max_steps: PositiveInt | None = None
    batch_size: PositiveInt = 2
    accumulation: PositiveInt = 1
    max_tokens: Annotated[int, Field(ge=16, le=8192)] = 600
    learning_rate: PositiveFloat = 2e-5
    head_learning_rate: PositiveFloat = 1e-3
    crf_learning_rate: PositiveFloat = 1e-2
    weight_decay: NonNegativeFloat = 0.01
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.1
    freeze_embeddings: bool = False
    mixed_precision: bool = True
    evaluations: PositiveInt = 20
    checkpoint_steps: PositiveInt = 500


class TransferSettings(Section):
    """Train a system on a data set, starting from a model that was trained on another."""

    system: Name
    dataset: Name
    start: Path
    seed: NonNegativeInt = 0


class ExtractionSettings(Section):
    model: Path


class EventSettings(Section):
    systems: dict[Name, SystemSettings] = Field(default_factory=dict)
    seeds: list[NonNegativeInt] = Field(default=[0], min_length=1)
    checkpoints: OptionalPath = None
    training: TrainingSettings = TrainingSettings()
    launcher: str = "python"
    transfers: dict[Name, TransferSettings] = Field(default_factory=dict)
    resamples: NonNegativeInt = 1000
    extractions: dict[Name, ExtractionSettings] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds holds a seed twice")
        for name, transfer in self.transfers.items():
            if transfer.system not in self.systems:
                raise ValueError(f"transfers.{name}.system is {transfer.system!r}, which is not among the systems")
            if name in self.systems:
                raise ValueError(f"transfers.{name} needs a name that no system has")
        for name, system in self.systems.items():
            folder = Path(system.checkpoint).resolve()
            if folder.is_dir() and not (self.checkpoints and folder.is_relative_to(self.checkpoints.resolve())):
                raise ValueError(
                    f"systems.{name}.checkpoint is a folder: set events.checkpoints to it or to a folder above it, "
                    "so that DVC sees when it changes"
                )
        return self
