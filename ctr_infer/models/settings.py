"""A model's settings are one dataclass, which `--set`, `--help` and saved runs all read."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, Self, get_args, get_type_hints

from ctr_infer.errors import InputError


def setting(default: Any, description: str, *, least: float = 0, below: float = math.inf) -> Any:
    """A field of a settings dataclass: a bool, a `Literal` of words, or a number in a range."""
    return field(default=default, metadata={"help": description, "range": (least, below)})


@dataclass(frozen=True)
class Settings:
    """Settings that every model has. Models extend it with their own."""

    embedding_dim: int = setting(18, "width of each field's embedding", least=1, below=4097)

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        """With `values`, as text or typed, in place of the defaults."""
        known, types = {each.name: each for each in fields(cls)}, get_type_hints(cls)
        parsed = {}
        for key, value in values.items():
            name = setting_name(key)
            if name not in known:
                raise InputError(f"The model has no setting {key!r}. It has {', '.join(known)}.")
            parsed[name] = _parse(known[name], types[name], str(value).strip())
        return cls(**parsed)

    @classmethod
    def describe(cls) -> Iterator[tuple[str, object, str]]:
        """The name, default and description of each setting."""
        types = get_type_hints(cls)
        for each in fields(cls):
            choices = " | ".join(get_args(types[each.name]))
            description = each.metadata.get("help", "") + (f": {choices}" if choices else "")
            yield each.name, each.default, description


def setting_name(key: str) -> str:
    """The field that a key means, as a user may have typed it."""
    return key.strip().replace("-", "_")


def _parse(definition: Field, kind: Any, text: str) -> Any:
    if kind is str:
        return text
    if kind in (int, float):
        least, below = definition.metadata.get("range", (-math.inf, math.inf))
        wanted = f"a {'whole ' * (kind is int)}number, at least {least}"
        wanted += f" and below {below}" if below < math.inf else ""
        try:
            if least <= kind(text) < below:
                return kind(text)
        except ValueError:
            pass
    else:
        words = {"true": True, "false": False} if kind is bool else {w: w for w in get_args(kind)}
        wanted = f"one of {', '.join(words)}"
        if text.lower() in words:
            return words[text.lower()]
    raise InputError(f"The setting {definition.name} must be {wanted}, not {text!r}.")
