"""What a bundle is made from: a run, or another library's model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from ctr_infer.config import config_text, with_base_names
from ctr_infer.encoding import Encoding
from ctr_infer.models import Model
from ctr_infer.runtime.bundle import FINGERPRINTS
from ctr_infer.storage.arrays import Arrays
from ctr_infer.training.run import CONFIG, REPORTS, Run, trained_rows

FROM_RUN = ("model", "task", "settings", "training", "synthetic", "scores", "schema", "metrics")


@dataclass(frozen=True)
class Source:
    model: Model
    encoding: Encoding
    description: Mapping[str, Any]  # for the manifest
    rows: Sequence[Arrays]  # batches that take part in the checks, and stay out of the bundle
    truth: tuple[np.ndarray, np.ndarray] | None = None  # their labels and weights, if they are real
    proofs: Mapping[str, Arrays] = field(default_factory=dict)  # cases that other code has scored
    files: Mapping[str, bytes] = field(default_factory=dict)  # which go into the bundle as they are

    @classmethod
    def of(cls, run: Run) -> Self:
        _, labels, weights = zip(*run.validation_rows(), strict=True)
        reports = (run.folder / name for name in REPORTS)
        files = {each.name: each.read_bytes() for each in reports if each.exists()}
        files[FINGERPRINTS] = trained_rows(run.folder).for_bundle().to_json().encode()
        if CONFIG in run.manifest["files"]:  # whose own has paths
            text = config_text(with_base_names(run.manifest["config"]))
            files[CONFIG] = text.encode(errors="replace")
        truth = np.concatenate(labels, axis=None), np.concatenate(weights, axis=None)
        description = {key: run.manifest[key] for key in FROM_RUN}
        description["sources"] = {
            flag: [{"name": Path(each["path"]).name, "sha256": each["sha256"]} for each in own]
            for flag, own in run.manifest["sources"].items()
        }
        return cls(
            run.model, run.encoding, description, run.validation_sample(), truth, files=files
        )
