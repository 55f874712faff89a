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
    schema = manifest["schema"] | {"quantity": None, "findings": [], "hourly": False}
    schema["plain_cells"] = True
    schema |= {"window": None, "repeats": False, "trend_span": 0, "negative_rate": 1.0}
    schema |= {"rates": [], "has_skips": False}
    label = schema.pop("label")
    schema["labels"] = [{"name": label, "column": label, "test": ""}] if label else []
    settings = manifest["settings"] | _added_settings_1(manifest)
    return manifest | {"schema": schema, "settings": settings}


def _added_settings_1(manifest: Manifest) -> dict[str, Any]:
    """Each family is known by a setting that only it has. A model of one's own gains none."""
    settings = manifest["settings"].keys()
    if {"activation", "user_id", "clock", "dropout"} <= settings:
        search = {"search": 0} if manifest["model"] == "dien" else {}
        return {
            "counts": False,
            "retrieval_dim": 0,
            "tasks": "shared",
            "identity_dropout": 0.0,
            **search,
        }
    if {"numbers", "history", "user_id", "clock"} <= settings:
        tasks = {"tasks": "shared"} if "hidden_dropout" in settings else {}
        own = {"wide-deep": {"wide_gain": 1.0}, "youtube-ranker": {"linear_gain": 0.0}}
        return {"counts": False, "calibrate": False, **tasks, **own.get(manifest["model"], {})}
    return {"counts": False} if {"side_fields", "residual"} <= settings else {}


def _run_1(manifest: Manifest) -> Manifest:
    groups = {"the content of --": "files.", "the setting ": "settings.", "--": "options."}

    def stable(phrase: str) -> str:
        key = re.sub("|".join(groups), lambda found: groups[found[0]], phrase).replace("-", "_")
        return "processes" if key == "the number of processes" else key

    identity = {stable(phrase): value for phrase, value in manifest["identity"].items()}
    identity |= {"options.ignore": [], "options.known_before": []}
    identity |= {"settings.search": 0} if manifest["model"] == "dien" else {}
    return _model_1(manifest) | {"identity": identity}


def _bundle_1(manifest: Manifest) -> Manifest:
    attending = [name for name in manifest["operators"] if name.startswith(("Dot", "Scores"))]
    in_int16 = attending if manifest["precision"] == "int16" else []
    return _model_1(manifest) | {"outputs": [manifest["output"]], "int16_operators": in_int16}


def _correction_2(manifest: Manifest) -> Manifest:
    """Of the sequence models, only those that rank shortlists had a correction."""
    settings = manifest["settings"]
    if not {"retrieval_dim", "identity_dropout", "counts"} <= settings.keys():
        return manifest
    has_retriever = settings["retrieval_dim"] and settings["counts"]
    had = bool(has_retriever) and manifest["schema"]["layout"] == "events"
    return manifest | {"settings": settings | {"calibrate": had}}


_AS_LOGGED_2 = {
    "where": [],
    "item_separator": "",
    "takes_rows_as_given": True,
    "keeps_copies": True,
    "folds": False,
    "request": None,
    "has_ordered_ties": False,
    "delay": 0,
    "slow_outcomes": [],
}


def _notations_2(manifest: Manifest) -> Manifest:
    """Each column says how it was written, where the schema said so for all."""
    schema = manifest["schema"] | {"has_raw_types": True}
    of_ids = "printed" if schema.pop("plain_cells") else ""
    order = {True: "day first", False: "month first", None: ""}[schema["day_first"]]
    kinds = {"number": schema["decimal"] or "", "category": of_ids, "list": of_ids}
    kinds["time"] = "%Y%m%d%H" if schema.pop("hourly") else order
    columns = [each | {"notation": kinds.get(each["kind"], "")} for each in schema["columns"]]
    return manifest | {"schema": schema | {"columns": columns, "delimiters": []} | _AS_LOGGED_2}


def _run_2(manifest: Manifest) -> Manifest:
    """It kept no paths, so its configuration has only what --init-from takes over."""
    identity, columns = manifest["identity"], manifest["schema"]["columns"]
    kept = ("split", "negatives", "min_count", "max_vocabulary", "known_before")
    data = {name: identity[f"options.{name}"] for name in kept}
    if identity["files.schema"]:  # which vouched for its columns
        data["known_before"] = [x["name"] for x in columns if x["role"] != "history"]
    manifest = _correction_2(_notations_2(manifest))
    added: Manifest = {"where": [], "request": None, "delay": [], "ties": None}
    manifest["identity"] = identity | {f"options.{name}": each for name, each in added.items()}
    return manifest | {"config": {"data": data}, "sources": {}, "logs": []}


def _bundle_2(manifest: Manifest) -> Manifest:
    return _correction_2(_notations_2(manifest))


def upgrade_trained_rows(fields: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 had one sample, of the newest log alone.

    Format 1 kept the lowest of DuckDB's hashes. Were those to change, no row would be known.
    """
    if "samples" in fields:
        return fields
    until, hashes = fields.pop("until"), fields.pop("remainders", fields.get("hashes"))
    if "rate" not in fields:
        fields |= {"function": "duckdb", "rate": max(hashes, default=2**64) / 2**64}
    return {"until": until, "samples": [fields | {"hashes": hashes}]}


Step = Callable[[Manifest], Manifest]
RUN_STEPS: tuple[Step, ...] = (_run_1, _run_2)
BUNDLE_STEPS: tuple[Step, ...] = (_bundle_1, _bundle_2)
