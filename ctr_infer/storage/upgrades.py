"""Turns the manifests of older releases into today's; `weight_upgrades` does their weights.

No other code knows an old layout. A setting or option that is added later gets here the
value under which an old run behaves as it did.
"""

import re
from collections.abc import Callable
from typing import Any

Manifest = dict[str, Any]


def _model_1(manifest: Manifest) -> Manifest:
    """What runs and bundles have in common."""
    return manifest | {"schema": manifest["schema"] | {"other_labels": []}}


def _run_1(manifest: Manifest) -> Manifest:
    groups = {"the content of --": "files.", "the setting ": "settings.", "--": "options."}

    def stable(phrase: str) -> str:
        key = re.sub("|".join(groups), lambda found: groups[found[0]], phrase).replace("-", "_")
        return "processes" if key == "the number of processes" else key

    identity = {stable(phrase): value for phrase, value in manifest["identity"].items()}
    return _model_1(manifest) | {"identity": identity}


def _bundle_1(manifest: Manifest) -> Manifest:
    return _model_1(manifest) | {"outputs": [manifest["output"]]}


Step = Callable[[Manifest], Manifest]
RUN_STEPS: tuple[Step, ...] = (_run_1,)
BUNDLE_STEPS: tuple[Step, ...] = (_bundle_1,)
