"""The TOML files that users edit."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ctr_infer.data.read.formats.streams import read_text
from ctr_infer.errors import InputError


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with read_text(path) as file:
            return tomllib.loads(file.read())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}.") from None


def toml_text(table: Mapping[str, Any], inline: str, prefix: str = "") -> str:
    """Leaves out what is None. In the table named `inline`, each entry has one line."""
    text = "".join(f"{x}\n" for x in _pairs(table))
    for name, each in table.items():
        if isinstance(each, Mapping):
            text += f"\n[{prefix}{name}]\n"
            if name == inline:
                rows = (f"{_value(k)} = {{ {', '.join(_pairs(v))} }}\n" for k, v in each.items())
                text += "".join(rows)
            else:
                text += toml_text(each, inline, f"{prefix}{name}.")
    return text


def _pairs(table: Mapping[str, Any]) -> list[str]:
    plain = {k: v for k, v in table.items() if v is not None and not isinstance(v, Mapping)}
    return [f"{key} = {_value(each)}" for key, each in plain.items()]


def _value(value: Any) -> str:
    """JSON's strings, numbers, booleans and arrays are TOML's too."""
    return json.dumps(value, ensure_ascii=False)
