"""From an experiment's file, a profile and `--set` values to the settings of each variant, and back."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from mozzie.config.answers import from_format_1
from mozzie.config.base import Frozen
from mozzie.config.documents import parse_yaml, read_yaml, validate
from mozzie.config.experiment import (
    CHOSEN,
    CONTROLS,
    Experiment,
    Overrides,
    Profile,
    Search,
    Variant,
    difference,
    merge,
    nest,
)
from mozzie.config.settings import Settings
from mozzie.errors import InputError, did_you_mean

SHIPPED_FOR = {"photos": "vectorbrain", "videos": "dengue"}
SHIPPED = tuple(SHIPPED_FOR.values())
CONFIG_VERSION = 2  # Format 2 only adds keys, whose defaults are what format 1 did.


class _File(Frozen):
    format_version: int = CONFIG_VERSION
    name: str = "experiment"
    profile: str = "default"
    variants: dict[str, Overrides | None] = {}
    profiles: dict[str, Overrides] = {}
    search: Search = Search()
    overrides: Overrides = {}


def load_experiment(
    source: str | Path, profile: str | None = None, overrides: Mapping[str, Any] | None = None
) -> Experiment:
    """Read `vectorbrain`, `dengue` or a YAML file.

    From weakest to strongest: the shipped settings, the shipped profile, the user's file, the user's profile,
    `overrides` (dotted keys, as `--set` gives them), and the keys that define a variant.
    """
    where = str(source)
    lineage = _lineage(source, Path())
    chain = [validate(_File, _gather(_File, document), where) for document, _ in lineage]
    whole = _File.model_validate(merge(*(file.model_dump(exclude_unset=True) for file in chain)))
    if whole.format_version > CONFIG_VERSION:
        raise InputError(f"{source} was written by a newer mozzie (config format {whole.format_version}).")
    profile = profile or whole.profile
    require_known("profile", [profile], whole.profiles or ["default"])
    steps = [validate(Profile, _gather(Profile, file.profiles.get(profile, {})), where) for file in chain]
    chosen = Profile.model_validate(merge(*(step.model_dump(exclude_unset=True) for step in steps)))

    listed: dict[str, Overrides | None] = whole.variants or {"full": {}}
    variants = {name: validate(Variant, _gather(Variant, block or {}), where) for name, block in listed.items()}
    if taken := set(variants) & {*CONTROLS, CHOSEN}:
        raise InputError(
            f"{source}: '{taken.pop()}' is the name of a row that mozzie adds. Give the variant another name."
        )
    require_known("variant", [*chosen.skip, *chosen.train, *chosen.variants], variants)

    def resolve(name: str, defining: Overrides) -> Settings:
        like = variants[name].like if name else ""
        require_known("variant", filter(None, [like]), [other for other in variants if not variants[other].like])
        layers = [
            layer
            for file, step in zip(chain, steps, strict=True)
            for layer in (file.overrides, step.overrides, *(nest(step.variants.get(each, {})) for each in (like, name)))
        ]
        values = merge(*layers, nest(overrides or {}), variants[like].overrides if like else {}, defining)
        if isinstance(teacher := values.get("teacher"), str):
            require_known("variant", [teacher], variants.keys() - {name})
            values["teacher"] = resolve(teacher, variants[teacher].overrides | {"teacher": None})
        return validate(Settings, values, f"{source}, variant {name}" if name else where)

    settings = {name: resolve(name, variant.overrides) for name, variant in variants.items()}
    given = set(nest(overrides or {}))
    for file, step, (_, is_users) in zip(chain, steps, lineage, strict=True):
        if is_users:
            given |= {*file.overrides, *step.overrides}
            for name, block in (*file.variants.items(), *step.variants.items()):
                _require_applicable(nest(block or {}).keys() - Variant.model_fields.keys(), {name: settings[name]})
    resolved = {
        "name": whole.name,
        "profile": profile,
        "summary": chosen.summary,
        "base": resolve("", {}),
        "variants": variants,
        "settings": settings,
        "skip": chosen.skip,
        "train": chosen.train or list(variants)[:1],
        "search": whole.search,
        "given": given,
        "file": where,
    }
    return validate(Experiment, resolved, where)


def default_settings(media: str, profile: str | None, changes: Mapping[str, Any]) -> Settings:
    """For Python: the shipped experiment's settings under `profile`, or with none the bare defaults, and `changes`."""
    if profile is None:
        return validate(Settings, {"media": media} | nest(changes), "settings")
    experiment = load_experiment(SHIPPED_FOR[media], profile, changes)
    name = str(changes.get("network"))  # A network with a variant of its own name has its recipe there.
    settings = experiment.settings.get(name, experiment.base)
    _require_applicable(experiment.given, {f"the network {settings.network}": settings})
    return settings


def require_applicable(experiment: Experiment, names: Iterable[str]) -> None:
    """A setting that none of these variants uses would seem to have been tried, and to make no difference."""
    _require_applicable(experiment.given, {name: experiment.settings[name] for name in names})


def _require_applicable(keys: Iterable[str], variants: Mapping[str, Settings]) -> None:
    fits = [each for settings in variants.values() for each in (settings, settings.teacher) if each]
    for key in sorted(set(keys).difference(*(settings.applicable for settings in fits))):
        needs = {"first_set": "warm_start=true", "patience": "a monitor", "unlabelled": "--variant distilled"}
        hint = f"It needs {needs[key]}." if key in needs else "Remove it, or run a variant that has it."
        raise InputError(f"The setting {key} does not apply to {' or '.join(variants)}. {hint}")


def dump_experiment(experiment: Experiment, names: Sequence[str], train: Sequence[str] = ()) -> str:
    """A YAML file that stands alone and gives the named variants the same settings again."""
    base = experiment.base.model_dump(mode="json")
    variants = {
        name: experiment.variants[name].model_dump(exclude={"overrides", "like"}, exclude_defaults=True)
        | difference(experiment.settings[name].model_dump(mode="json"), base)
        for name in names
    }
    document = {
        "format_version": CONFIG_VERSION,
        "name": experiment.name,
        "profile": experiment.profile,
        "profiles": {experiment.profile: {"summary": experiment.summary, "train": list(train)}},
        "variants": variants,
        "search": experiment.search.model_dump(mode="json", exclude_defaults=True),
        **base,
    }
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=120)


def parse_assignments(assignments: Iterable[str]) -> Overrides:
    """`--set KEY=VALUE` arguments, each value read as YAML."""
    parsed = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not '{assignment}'.")
        parsed[key.strip()] = parse_yaml(value, f"--set {key}")
    return parsed


def changed(settings: Settings, dotted: Mapping[str, Any]) -> Settings:
    return validate(Settings, merge(settings.model_dump(mode="json"), nest(dotted)), "search")


def require_known(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    known = list(known)
    for name in names:
        if name not in known:
            raise InputError(f"There is no {kind} '{name}'.{did_you_mean(name, known)} Known: {', '.join(known)}.")


def _lineage(source: str | Path, folder: Path, depth: int = 0) -> list[tuple[Overrides, bool]]:
    """The documents from the first ancestor down to `source`, and whether a user wrote each. Ours list every key."""
    shipped = Path(str(files("mozzie.experiments"))) / "configs" / f"{source}.yaml"
    path = shipped if source in SHIPPED else folder / source
    if not path.is_file():
        hint = did_you_mean(str(source), SHIPPED)
        raise InputError(f"'{source}' is not {' or '.join(SHIPPED)}, nor a YAML file.{hint}")
    if depth > 16:
        raise InputError(f"{path} extends itself.")
    document = read_yaml(path)
    parent = document.pop("extends", None)
    is_users = source not in SHIPPED and not (parent is None and "format_version" in document)
    return [*(_lineage(str(parent), path.parent, depth + 1) if parent else []), (document, is_users)]


def _gather(model: type[Frozen], block: Mapping[str, Any]) -> Overrides:
    """Settings stand beside a block's own keys in the file; move them under `overrides`."""
    own = set(model.model_fields) - {"overrides"}
    settings = nest({key: value for key, value in from_format_1(block).items() if key not in own})
    for key in settings.keys() - Settings.model_fields.keys():
        if key in own:
            raise InputError(f"Only settings can be dotted. Write `{key}:` and indent its keys under it.")
        raise InputError(f"Unknown key '{key}'.{did_you_mean(key, [*Settings.model_fields, *own, 'extends'])}")
    return {key: value for key, value in block.items() if key in own and value is not None} | {"overrides": settings}
