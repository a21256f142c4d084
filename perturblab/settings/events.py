"""Settings of the event extractors and their training."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from perturblab.core.errors import InputError
from perturblab.core.hub import Patterns
from perturblab.core.plugins import Registry
from perturblab.settings.base import Name, OptionalPath, Section

ENCODERS: Registry[Any] = Registry(
    "encoder",
    "perturblab.events.encoders.base:Encoder",
    {
        "bert": "perturblab.events.encoders.network:Bert",
        "nezha": "perturblab.events.encoders.network:Nezha",
        "roformer": "perturblab.events.encoders.network:RoFormer",
        "transformers": "perturblab.events.encoders.automodel:AutoEncoder",
        "auto": "perturblab.events.encoders.automodel:AutoEncoder",
    },
    given=1,
)
HEADS: Registry[Any] = Registry(
    "head",
    "perturblab.events.models.head:Head",
    {
        "crf": "perturblab.events.models.tag_head:TagHead",
        "span": "perturblab.events.models.span_head:SpanHead",
        "event": "perturblab.events.models.event_head:EventHead",
        "exercise": "perturblab.events.models.exercise_head:ExerciseHead",
    },
    given=1,
)

BERT = "google-bert/bert-base-chinese"
PUBLISHED = {"nezha": "sijunhe/nezha-cn-base", "roformer": "junnyu/roformer_chinese_base"}
CHECKPOINT_FILES: Patterns = [
    *["config.json", "vocab.txt", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"],
    *["vocab.json", "merges.txt", "*.model"],
    ("model.safetensors", "pytorch_model.bin"),
]

FGM_WITH_FROZEN = "FGM moves the word embeddings, which frozen layers never read again; choose one of the two"

Plugins = Sequence[str | type]
"""The heads and encoders that the user has named, as classes or as `module:Class`."""

Share = Annotated[float, Field(gt=0, lt=1)]


def named_class[T](registry: Registry[T], name: str, plugins: Iterable[str | type]) -> type[T]:
    """A built-in, or the plugin with the class name that `name` gives. `name` may come from a stranger's file."""
    if name in registry.builtins:
        return registry.find(name)
    wanted = name.rpartition(":")[2]
    for plugin in sorted(plugins, key=lambda plugin: plugin != name and not isinstance(plugin, type)):
        if (plugin.__name__ if isinstance(plugin, type) else plugin.rpartition(":")[2]) == wanted:
            return registry.find(plugin)
    raise InputError(
        f"the model's {registry.kind} is {name!r}, which is not built in. If you trust that code, name it: "
        "with --plugin in a command, plugins=[...] in Python, or events.plugins in params.yaml"
    )


class FgmSettings(Section):
    """Adversarial training on the word embeddings."""

    epsilon: PositiveFloat = 0.5
    step: Literal["l2", "sign"] = "l2"
    clean_loss: bool = False


class AdaptSettings(Section):
    """Teach a derived NEZHA or RoFormer to match its BERT on unlabelled text, 512 tokens a step."""

    steps: PositiveInt = 1200
    learning_rate: PositiveFloat = 5e-4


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
    frozen_layers: int = 0
    """The first layers do not learn, and read each text only once. -2 is all but the last two."""
    attention_dropout: bool = True
    averaging: Share | None = None
    """Evaluate and keep a moving average of the weights, which forgets at this rate a step."""
    patience: PositiveInt | None = None
    """Stop after this many evaluations without a better dev score."""
    mixed_precision: bool = True
    evaluations: PositiveInt = 20
    checkpoint_steps: PositiveInt = 500


class SystemSettings(Section):
    """One extractor: an encoder, a head and, optionally, FGM."""

    encoder: Annotated[str, AfterValidator(ENCODERS.check_name)] = "auto"
    encoder_options: dict[str, Any] = Field(default_factory=dict)
    checkpoint: Annotated[str, Field(min_length=1)] | None = None
    layers: PositiveInt | None = None
    piece_tokens: Annotated[int, Field(ge=16)] | None = None
    """The encoder reads a window in pieces of at most this size, and the head reads the whole of it."""
    head: Annotated[str, AfterValidator(HEADS.check_name)] = "crf"
    head_options: dict[str, Any] = Field(default_factory=dict)
    adapt: AdaptSettings | None = None
    fgm: FgmSettings | Annotated[list[FgmSettings | None], Field(min_length=1)] | None = None
    """Of a list, each is trained and the best on the dev split is kept."""
    skip: bool | Share = False
    """Read only the sentences around trigger words, as far as the dev split shows no loss, or at most this much F1."""
    threshold: Share | Literal["dev"] | None = None
    """The lowest confidence that is reported: a number, the best on the dev split, or the head's default."""
    training: dict[str, Any] = Field(default_factory=dict)
    """Where this system's training differs from the shared settings."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        TrainingSettings(**self.training)
        if self.adapt and (self.encoder not in PUBLISHED or self.source in PUBLISHED.values()):
            raise ValueError("adapt is for the encoders nezha and roformer, derived from a BERT checkpoint")
        return self

    @property
    def source(self) -> str:
        """The checkpoint. An uncut NEZHA or RoFormer takes its published one; a cut one is derived from BERT."""
        return self.checkpoint or (BERT if self.layers or self.adapt else PUBLISHED.get(self.encoder, BERT))

    def on_adapted(self, folder: Path) -> Self:
        """The system, once `adapt` has written its encoder to the folder."""
        return self.model_copy(update={"checkpoint": str(folder), "adapt": None})

    @property
    def hub_files(self) -> list[tuple[str, Patterns]]:
        """The hub repositories that the system stands on, and the files of each."""
        return [] if Path(self.source).is_dir() else [(self.source, CHECKPOINT_FILES)]

    def parts(self) -> list[tuple[Registry[Any], str, dict[str, Any]]]:
        """The registry, name and options of the encoder and of the head."""
        return [(ENCODERS, self.encoder, self.encoder_options), (HEADS, self.head, self.head_options)]

    def check_plugins(self) -> None:
        for registry, name, options in self.parts():
            if options or name not in registry.builtins:
                registry.options(name, options)


class TransferSettings(Section):
    """Train a system on a data set, starting from a model that was trained on another."""

    system: Name
    dataset: Name
    start: Path
    seed: NonNegativeInt = 0
    by: Literal["weights", "labels"] = "weights"
    """With labels, `start` is a teacher, which labels events.unlabelled for the system to learn from as well."""
    max_texts: PositiveInt | None = None
    """The most texts that a teacher labels."""


class ExtractionSettings(Section):
    model: Path
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    int8: bool = False


class EventSettings(Section):
    systems: dict[Name, SystemSettings] = Field(default_factory=dict)
    seeds: list[NonNegativeInt] = Field(default=[0], min_length=1)
    checkpoints: OptionalPath = None
    unlabelled: OptionalPath = None
    """Texts for `adapt` and for teachers."""
    plugins: list[str] = Field(default_factory=list)
    """Heads and encoders that models trained elsewhere may run."""
    training: TrainingSettings = TrainingSettings()
    launcher: str = "python"
    transfers: dict[Name, TransferSettings] = Field(default_factory=dict)
    resamples: NonNegativeInt = 1000
    extractions: dict[Name, ExtractionSettings] = Field(default_factory=dict)

    def named_plugins(self) -> list[str]:
        """What a stored model may run, because these settings name it."""
        parts = (part for system in self.systems.values() for part in system.parts())
        return [*self.plugins, *(name for registry, name, _ in parts if name not in registry.builtins)]

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds holds a seed twice")
        for name, transfer in self.transfers.items():
            if transfer.system not in self.systems:
                raise ValueError(f"transfers.{name}.system is {transfer.system!r}, which is not among the systems")
            if name in self.systems:
                raise ValueError(f"transfers.{name} needs a name that no system has")
        users = [f"systems.{name}.adapt" for name, system in self.systems.items() if system.adapt]
        users += [f"transfers.{name}.by" for name, transfer in self.transfers.items() if transfer.by == "labels"]
        if users and not self.unlabelled:
            raise ValueError(f"{users[0]} needs texts: set events.unlabelled to a file, such as work/news/corpus.jsonl")
        for name, system in self.systems.items():
            if system.fgm and system.training.get("frozen_layers", self.training.frozen_layers):
                raise ValueError(f"systems.{name}: {FGM_WITH_FROZEN}")
            folder = Path(system.source).resolve()
            if folder.is_dir() and not (self.checkpoints and folder.is_relative_to(self.checkpoints.resolve())):
                raise ValueError(
                    f"systems.{name}.checkpoint is a folder: set events.checkpoints to it or to a folder above it, "
                    "so that DVC sees when it changes"
                )
        return self
