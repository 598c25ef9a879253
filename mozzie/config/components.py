"""A researcher's own classes, named as LightningCLI names them."""

import inspect
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, model_validator

from mozzie.config.base import Frozen
from mozzie.config.documents import Unquoted
from mozzie.errors import InputError
from mozzie.files import digest


def _typed(value: Any) -> Any:
    """No model says what type these values have, so YAML's own rules do."""
    match value:
        case dict():
            return {key: _typed(each) for key, each in value.items()}
        case list():
            return [_typed(each) for each in value]
        case Unquoted():
            typed = yaml.safe_load(str(value))
            return float(typed) if isinstance(typed, str) else typed  # PyYAML takes 1e-3 for text.
    return value


type Arguments = Annotated[dict[str, Any], BeforeValidator(_typed)]


class Component(Frozen):
    class_path: str
    init_args: Arguments = {}

    @model_validator(mode="before")
    @classmethod
    def _from_its_path_alone(cls, value: object) -> object:
        return {"class_path": value} if isinstance(value, str) and "." in value else value

    def find(self) -> Any:
        """Imports it, from an installed module or else from the working directory."""
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            return resolve_name(self.class_path)
        except (ImportError, AttributeError, ValueError, SyntaxError) as error:
            raise InputError(
                f"The class_path '{self.class_path}' cannot be imported ({error}). "
                "Its module must be installed, or lie in the working directory."
            ) from error

    def build(self, *leading: Any) -> Any:
        kind = self.find()
        arguments = {name: _built(value) for name, value in self.init_args.items()}
        try:
            inspect.signature(kind).bind(*leading, **arguments)
        except TypeError as error:
            raise InputError(f"The init_args of {self.class_path} do not fit it: {error}.") from error
        return kind(*leading, **arguments)

    def code_digest(self) -> str:
        """Changes when the class is edited, so that a study never mixes two versions of it."""
        kind = self.find()
        # An installed library's upgrade is no more a change than torch's is.
        return "" if "site-packages" in inspect.getfile(kind) else digest(inspect.getsource(kind))


def _built(value: Any) -> Any:
    if isinstance(value, list):
        return [_built(each) for each in value]
    return Component.model_validate(value).build() if isinstance(value, dict) and "class_path" in value else value
