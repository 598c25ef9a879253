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
MAX_YAML_VALUES = 1_000_000


class Unquoted(str):
    """A scalar that YAML would take for a number or a truth value, for a reader that knows no type to give it."""


class _Loader(yaml.SafeLoader):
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
    try:
        # Text pasted from a web page comes with no-break spaces.
        document = yaml.load(text.replace("\xa0", " "), _Loader)
        # Aliases let a few lines stand for billions of values.
        if any(count > MAX_YAML_VALUES for count, _ in enumerate(_values(document))):
            raise InputError(f"{source} expands to more than {MAX_YAML_VALUES:,} values.")
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{source} is not a text file.") from error
    except RecursionError as error:
        raise InputError(f"{source} is nested too deeply, or contains itself.") from error
    return document


def read_yaml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_YAML_BYTES:
        raise InputError(f"{path} is larger than {MAX_YAML_BYTES // 10**6} MB, the limit for an experiment file.")
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    document = parse_yaml(text or "", str(path))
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


def _values(document: object) -> Iterator[object]:
    yield document
    if isinstance(document, dict | list):
        for child in document.values() if isinstance(document, dict) else document:
            yield from _values(child)


def _keys(annotation: object) -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield name
            yield from _keys(field.annotation)
    for argument in (annotation.__value__,) if isinstance(annotation, TypeAliasType) else get_args(annotation):
        yield from _keys(argument)
