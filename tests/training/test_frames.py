"""Tables in memory, wherever Python takes a path to data."""

import pandas as pd
import polars as pl

from ctr_infer import DataOptions, Retriever, TrainingOptions, reindex, retrieve_file, train
from ctr_infer.training.run import WEIGHTS


def test_a_dataframe_and_its_parquet_file_give_the_same_run(small_log, tmp_path):
    log = pd.read_csv(small_log)[:1500].sample(frac=0.9, random_state=0)
    log["shelf"] = pd.Categorical(log["item_id"] % 5)
    users = log.groupby("user_id").size().rename("events").to_frame()
    files = {"data": tmp_path / "log.parquet", "users": tmp_path / "users.parquet"}
    log.to_parquet(files["data"])
    users.to_parquet(files["users"])
    options = TrainingOptions(epochs=1, threads=1)
    first, second = (
        train("base", tmp_path / name, DataOptions(**data, max_history=5), options=options)
        for name, data in {"frame": {"data": log, "users": users}, "file": files}.items()
    )
    assert (first.folder / WEIGHTS).read_bytes() == (second.folder / WEIGHTS).read_bytes()
    kinds = {each.name: each.kind for each in first.encoding.schema.columns}
    assert kinds.keys() == {*log, "events"} - {"position"}
    assert kinds["shelf"] == "category"


def test_tables_are_indexed_and_retrieved_for(bundle_of, small_log, tmp_path):
    log = pl.read_csv(small_log)
    items = log.unique("item_id").sort("item_id")[:20]
    retriever = Retriever(reindex(bundle_of("two-tower").folder, items, tmp_path / "new").folder)
    retrieve_file(retriever, small_log, tmp_path / "file.csv", k=3)
    retrieve_file(retriever, log, tmp_path / "frame.csv", k=3)
    assert (tmp_path / "frame.csv").read_text() == (tmp_path / "file.csv").read_text()
    assert set(pl.read_csv(tmp_path / "frame.csv")["item"]) <= set(items["item_id"])
