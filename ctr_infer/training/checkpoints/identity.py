"""Everything that decides a run's weights, by the names under which the user gave it."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ctr_infer.data import DataOptions
from ctr_infer.data.options import FILES
from ctr_infer.data.read.files import expand
from ctr_infer.models import Settings
from ctr_infer.storage.manifest import RUN, sha256
from ctr_infer.training import process_group
from ctr_infer.training.device import find_device
from ctr_infer.training.options import TrainingOptions

Identity = dict[str, Any]

_CONTENTS = "the content of "
DATA = f"{_CONTENTS}--data"


def identify_data(data: DataOptions) -> Identity:
    """Files count by their content, so they may move."""
    options = asdict(data)
    del options["memory"], options["cache"]
    digests = {f"{_CONTENTS}--{name}": _digest(options.pop(name)) for name in FILES}
    return digests | _flags(options)


def identify(model: str, settings: Settings, options: TrainingOptions, data: Identity) -> Identity:
    """The thread count is left out, since it moves only the rounding."""
    chosen = asdict(options) | {"device": find_device(options.device).type}
    del chosen["resume"], chosen["threads"], chosen["init_from"]
    earlier = options.init_from and RUN.read(Path(options.init_from))["files"]
    identity = {
        "--model": model,
        **{f"the setting {name}": value for name, value in asdict(settings).items()},
        **_flags(chosen),
        f"{_CONTENTS}--init-from": hashlib.sha256(json.dumps(earlier).encode()).hexdigest(),
        "the number of processes": process_group.size(),
        **data,
    }
    return json.loads(json.dumps(identity, default=str))  # as it will be read back


def differences(first: Identity, second: Identity) -> str:
    """In words; empty if there are none. Of two models, the settings go without saying."""
    changed = [name for name in first | second if first.get(name) != second.get(name)]
    return ", and ".join(
        f"{name} differs"
        if name.startswith(_CONTENTS)
        else f"{name} is {_shown(second.get(name))}, not {_shown(first.get(name))}"
        for name in (["--model"] if "--model" in changed else changed)
    )


def _flags(options: dict[str, Any]) -> Identity:
    return {f"--{name.replace('_', '-')}": value for name, value in options.items()}


def _shown(value: Any) -> str:
    return "unset" if value is None else json.dumps(value)


def _digest(pattern: str | Path | None) -> list[str] | None:
    if pattern is None:
        return None
    return [sha256(path) for path in expand(pattern)]
