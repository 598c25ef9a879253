"""An experiment: base settings, variants, profiles and a search space."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from mozzie.config.base import Frozen
from mozzie.config.settings import Settings

BACKGROUND, MAJORITY = CONTROLS = "background_only", "majority"  # scored beside the variants
CHOSEN = "chosen"  # in each fold, whichever of the variants that `train` offers validates best

type Overrides = dict[str, Any]
# A variant's name is also a folder's name.
type VariantName = Annotated[str, StringConstraints(pattern=r"^\w[\w.+-]{0,63}$")]


class Variant(Frozen):
    description: str = ""
    origin: Literal["paper", "ours"] = "ours"
    published: str = ""
    like: str = ""  # another variant, whose settings this one starts from
    overrides: Overrides = {}


class Profile(Frozen):
    summary: str = ""
    skip: tuple[str, ...] = ()
    train: tuple[str, ...] = ()
    variants: dict[str, Overrides] = {}
    overrides: Overrides = {}


class Dimension(Frozen):
    """One searched setting: a list of choices, or a range."""

    choices: tuple[Any, ...] = ()
    low: float | None = None
    high: float | None = None
    log: bool = False

    @model_validator(mode="after")
    def _is_choices_or_range(self) -> Self:
        is_range = self.low is not None and self.high is not None and self.low < self.high
        if bool(self.choices) == is_range or (self.log and (self.low or 0) <= 0):
            raise ValueError("give either `choices`, or `low` below `high` (above 0 with `log`)")
        return self


class Search(Frozen):
    space: dict[str, Dimension | None] = {}
    metric: Literal["macro_f1", "accuracy"] = "macro_f1"
    also_minimise: Literal["latency", "size"] | None = None


class Experiment(Frozen):
    """An experiment with its profile and `--set` values applied."""

    name: str
    profile: str
    summary: str
    base: Settings
    variants: dict[VariantName, Variant]
    settings: dict[str, Settings]
    skip: tuple[str, ...]
    train: tuple[str, ...] = Field(min_length=1)
    search: Search
    file: str = Field("", exclude=True)  # as it was named
    given: frozenset[str] = Field(frozenset(), exclude=True)  # The keys that the user set for all variants.


def merge(*layers: Mapping[str, Any]) -> Overrides:
    """Later layers win, key by key, at every depth. Another class takes none of the earlier one's arguments."""
    merged: Overrides = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, Mapping):
                below = merged.get(key)
                merged[key] = merge(below if isinstance(below, Mapping) and _is_same_class(value, below) else {}, value)
            else:
                merged[key] = value
    return merged


def _is_same_class(above: Mapping[str, Any], below: Mapping[str, Any]) -> bool:
    return above.keys() <= {"init_args"} or above.get("class_path") == below.get("class_path")


def nest(dotted: Mapping[str, Any]) -> Overrides:
    """`{"a.b": 1}` as `{"a": {"b": 1}}`."""
    layers = []
    for key, value in dotted.items():
        for part in reversed(str(key).split(".")):
            value = {part: value}
        layers.append(value)
    return merge(*layers)


def flatten(nested: Mapping[str, Any], prefix: str = "") -> Overrides:
    flat: Overrides = {}
    for key, value in nested.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def difference(settings: Mapping[str, Any], base: Mapping[str, Any]) -> Overrides:
    """The overrides that turn `base` into `settings`."""
    return {
        key: difference(value, base[key])
        if isinstance(value, dict) and isinstance(base.get(key), dict) and _is_same_class(value, base[key])
        else value
        for key, value in settings.items()
        if key not in base or value != base[key]
    }
