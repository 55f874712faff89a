"""The registry of models. Commands, tests and benchmarks find every model here."""

from ctr_infer.errors import InputError
from ctr_infer.models.base import Base
from ctr_infer.models.dien import DIEN
from ctr_infer.models.din import DIN
from ctr_infer.models.dsin import DSIN
from ctr_infer.models.ranking import RankingModel
from ctr_infer.models.settings import Settings, describe_settings, parse_settings, setting

__all__ = [
    "MODELS",
    "RankingModel",
    "Settings",
    "describe_settings",
    "model_class",
    "parse_settings",
    "register_model",
    "setting",
]

MODELS: dict[str, type[RankingModel]] = {
    "dien": DIEN,
    "din": DIN,
    "dsin": DSIN,
    "base": Base,
}


def register_model(name: str, model: type[RankingModel]) -> None:
    """Makes a model of your own available by name to training, loading and export."""
    if MODELS.setdefault(name, model) is not model:
        raise InputError(f"There is already a model named {name!r}. Choose another name.")


def model_class(name: str) -> type[RankingModel]:
    if name not in MODELS:
        raise InputError(f"There is no model named {name!r}. Choose from {', '.join(MODELS)}.")
    return MODELS[name]
