"""YAML as people write it, and validation errors as one readable message."""

import re
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, TypeAliasType, get_args

import yaml
from bs4 import UnicodeDammit
from pydantic import BaseModel, ValidationError

from mozzie.errors import InputError, did_you_mean

MAX_YAML_BYTES = 16_000_000
MAX_YAML_VALUES = 300_000
MAX_YAML_REPEATS = 20_000  # The values that aliases stand for.
_MAX_DEPTH = 50


class Unquoted(str):
    """A scalar that YAML would take for a number or a truth value, for a reader that knows no type to give it."""


class _Loader(yaml.CSafeLoader):
    """Keeps scalars as text, for pydantic to convert: YAML alone reads `no` as false and `007` as 7."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


for _kind in ("bool", "int", "float"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda loader, node: Unquoted(node.value))
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)
# YAML 1.1 wants a dot in a float, but people write 3e-4.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+[eE][-+]?\d+$"), "-+.0123456789")


def parse_yaml(text: str, source: str) -> Any:
    text = text.replace("\xa0", " ")  # Text pasted from a web page comes with no-break spaces.
    try:
        _refuse_vast(text, source)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Indent with spaces, not tabs." if re.search(r"^ *\t", text, re.MULTILINE) else ""
        raise InputError(f"{source}{line}: {error.problem}.{hint}") from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(f"{source} is not a text file.") from error


def _refuse_vast(text: str, source: str) -> None:
    """Count the values before any is built, since aliases let a few lines stand for billions."""
    written = repeated = 0
    sizes: dict[str | None, int | None] = {}  # By anchor; None while its block is open.
    blocks: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        match event:
            case yaml.ScalarEvent():
                sizes[event.anchor] = size = 1 + len(event.value) // 100
                written += size
            case yaml.CollectionStartEvent():
                blocks.append((event.anchor, written + repeated))
                sizes[event.anchor], written = None, written + 1
            case yaml.CollectionEndEvent():
                anchor, before = blocks.pop()
                sizes[anchor] = written + repeated - before
            case yaml.AliasEvent():
                if (known := sizes.get(event.anchor, 1)) is None:
                    raise InputError(f"{source}: the block '{event.anchor}' contains itself.")
                repeated += known
        if written > MAX_YAML_VALUES:
            raise InputError(f"{source} holds more than the limit of {MAX_YAML_VALUES:,} values.")
        if repeated > MAX_YAML_REPEATS:
            raise InputError(f"{source} expands to more than {MAX_YAML_REPEATS:,} values through its aliases.")
        if len(blocks) > _MAX_DEPTH:
            raise InputError(f"{source} is nested too deeply.")


def text_of(path: Path) -> str:
    content = path.read_bytes()
    return (content and UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup) or ""


def read_yaml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_YAML_BYTES:
        raise InputError(f"{path} is larger than {MAX_YAML_BYTES // 10**6} MB, the limit for an experiment file.")
    document = parse_yaml(text_of(path), str(path))
    if not isinstance(document, dict):
        raise InputError(f"{path} must hold `key: value` lines, such as `extends: vectorbrain`.")
    return document


def validate[Model: BaseModel](model: type[Model], values: object, source: str) -> Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(str(part) for part in fault["loc"])
        if fault["type"] == "extra_forbidden":
            hint = did_you_mean(str(fault["loc"][-1]), _keys(model))
            raise InputError(f"{source}: unknown key '{key}'.{hint}") from error
        subject = f"{key} cannot be {fault['input']!r:.80}: " if key else ""
        raise InputError(f"{source}: {subject}{fault['msg'].removeprefix('Value error, ')}.") from error


def _keys(annotation: object, above: tuple[object, ...] = ()) -> Iterator[str]:
    if annotation in above:  # Settings hold those of a teacher.
        return
    above = (*above, annotation)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            yield from _keys(field.annotation, above)
    for argument in (annotation.__value__,) if isinstance(annotation, TypeAliasType) else get_args(annotation):
        yield from _keys(argument, above)
