"""The registry of models. Commands, tests and benchmarks find every model here."""

from ctr_infer.errors import InputError
from ctr_infer.models.model import Model
from ctr_infer.models.ranking import RankingModel
from ctr_infer.models.retrieval.model import RetrievalModel
from ctr_infer.models.retrieval.sdm import SDM
from ctr_infer.models.retrieval.two_tower import TwoTower
from ctr_infer.models.retrieval.youtube_dnn import YouTubeDNN
from ctr_infer.models.sequence.base import Base
from ctr_infer.models.sequence.dien import DIEN
from ctr_infer.models.sequence.din import DIN
from ctr_infer.models.sequence.dsin import DSIN
from ctr_infer.models.settings import Settings, setting
from ctr_infer.models.tabular.deep.autoint import AutoInt
from ctr_infer.models.tabular.deep.ccpm import CCPM
from ctr_infer.models.tabular.deep.dcn import DCN
from ctr_infer.models.tabular.deep.deepfm import DeepFM
from ctr_infer.models.tabular.deep.fgcnn import FGCNN
from ctr_infer.models.tabular.deep.fibinet import FiBiNET
from ctr_infer.models.tabular.deep.flen import FLEN
from ctr_infer.models.tabular.deep.fnn import FNN
from ctr_infer.models.tabular.deep.nfm import NFM
from ctr_infer.models.tabular.deep.onn import ONN
from ctr_infer.models.tabular.deep.pnn import PNN
from ctr_infer.models.tabular.deep.wide_deep import WideDeep
from ctr_infer.models.tabular.deep.xdeepfm import XDeepFM
from ctr_infer.models.tabular.deep.youtube_ranker import YouTubeRanker
from ctr_infer.models.tabular.shallow.afm import AFM
from ctr_infer.models.tabular.shallow.fm import FM
from ctr_infer.models.tabular.shallow.lr import LR
from ctr_infer.models.tabular.shallow.plm import PLM

__all__ = [
    "MODELS",
    "Model",
    "RankingModel",
    "RetrievalModel",
    "Settings",
    "model_class",
    "register_model",
    "setting",
]

MODELS: dict[str, type[Model]] = {
    "dien": DIEN,
    "din": DIN,
    "dsin": DSIN,
    "base": Base,
    "wide-deep": WideDeep,
    "deepfm": DeepFM,
    "fnn": FNN,
    "pnn": PNN,
    "nfm": NFM,
    "afm": AFM,
    "dcn": DCN,
    "xdeepfm": XDeepFM,
    "autoint": AutoInt,
    "ccpm": CCPM,
    "fgcnn": FGCNN,
    "onn": ONN,
    "fibinet": FiBiNET,
    "flen": FLEN,
    "plm": PLM,
    "youtube-ranker": YouTubeRanker,
    "fm": FM,
    "lr": LR,
    "two-tower": TwoTower,
    "youtube-dnn": YouTubeDNN,
    "sdm": SDM,
}


def register_model(name: str, model: type[Model]) -> None:
    """Makes a model of your own available by name to training, loading and export."""
    if MODELS.setdefault(name, model) is not model:
        raise InputError(f"There is already a model named {name!r}. Choose another name.")


def model_class(name: str) -> type[Model]:
    if name not in MODELS:
        raise InputError(f"There is no model named {name!r}. Choose from {', '.join(MODELS)}.")
    return MODELS[name]
