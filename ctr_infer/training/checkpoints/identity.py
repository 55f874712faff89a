"""Everything that decides a run's weights, under keys such as `options.seed`."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ctr_infer.config import TrainingOptions
from ctr_infer.data import DataOptions
from ctr_infer.data.options import FILES, Data
from ctr_infer.data.read.sources import digest, expand
from ctr_infer.models import Settings
from ctr_infer.storage.manifest import RUN
from ctr_infer.training import process_group
from ctr_infer.training.device import find_device

Identity = dict[str, Any]


def identify_data(data: DataOptions) -> Identity:
    """Files count by their content, so they may move."""
    options = dict(vars(data))  # `asdict` would copy a table
    options.update(split=data.split or "auto", negatives=data.negatives or 1)
    del options["memory"], options["cache"]
    digests = {name: _digest(options.pop(name)) for name in FILES}
    return _under("files", digests) | _under("options", options)


def identify(model: str, settings: Settings, options: TrainingOptions, data: Identity) -> Identity:
    """The thread count is left out, since it moves only the rounding."""
    chosen = {"model": model} | asdict(options) | {"device": find_device(options.device).type}
    del chosen["resume"], chosen["threads"], chosen["init_from"]
    earlier = options.init_from and RUN.read(Path(options.init_from))["files"]
    identity = {
        **_under("settings", asdict(settings)),
        **_under("options", chosen),
        "files.init_from": hashlib.sha256(json.dumps(earlier).encode()).hexdigest(),
        "processes": process_group.size(),
        **data,
    }
    return json.loads(json.dumps(identity, default=str))  # as it will be read back


def differences(first: Identity, second: Identity) -> str:
    """In words; empty if there are none. Of two models, the settings go without saying."""
    changed = [key for key in first | second if first.get(key) != second.get(key)]
    return ", and ".join(
        _difference(key, first.get(key), second.get(key))
        for key in (["options.model"] if "options.model" in changed else changed)
    )


def _difference(key: str, before: Any, now: Any) -> str:
    group, _, name = key.partition(".")
    flag = f"--{name.replace('_', '-')}"
    if group == "files":
        return f"the content of {flag} differs"
    subject = {"settings": f"the setting {name}", "processes": "the number of processes"}
    before, now = ("unset" if each is None else json.dumps(each) for each in (before, now))
    return f"{subject.get(group, flag)} is {now}, not {before}"


def _under(group: str, values: dict[str, Any]) -> Identity:
    return {f"{group}.{name}": value for name, value in values.items()}


def _digest(data: Data | None) -> list[str] | None:
    return None if data is None else list(map(digest, expand(data)))
