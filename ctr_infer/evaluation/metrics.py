"""The keys of the figures, and what tables and plots call them."""

from typing import Any

Metrics = dict[str, Any]

SPLIT_TITLES = {"valid": "validation", "test": "test"}
ROW_METRICS = {"auc": "AUC", "gauc": "per-user AUC", "logloss": "log loss"}
REQUEST_METRICS = {"request_auc": "request AUC", "request_ndcg": "request NDCG"}
LIST_METRICS = {
    "hr@10": "HR@10",
    "ndcg@10": "NDCG@10",
    "hr@50": "HR@50",
    "ndcg@50": "NDCG@50",
    "coverage@10": "coverage@10",
}
METRIC_TITLES = {
    **ROW_METRICS,
    **REQUEST_METRICS,
    **LIST_METRICS,
    "precision@10": "precision@10",
    "new_precision@10": "precision@10 of new items",
    "predicted_rate": "predicted",
    "observed_rate": "observed",
}

MODEL = "model"  # among the baselines, what they are set beside
POPULAR, RECENT = "popularity", "recent_popularity"
OWN, SIMILAR, RATE = "own_items", "item_to_item", "item_rate"
BASELINE_TITLES = {
    POPULAR: "popularity",
    RECENT: "recent popularity",
    OWN: "own items",
    SIMILAR: "item-to-item",
    RATE: "item's rate",
}
