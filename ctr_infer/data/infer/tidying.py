"""Leaves one row for each thing that happened, in training and in every file that a model reads."""

from dataclasses import replace

from ctr_infer.data.infer.copies import drop_copies, drop_retries
from ctr_infer.data.infer.folding import fold_outcomes
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.times import Times
from ctr_infer.schema import Layout, Schema


def tidy(log: Relation, schema: Schema, times: Times | None) -> Schema:
    """The schema says whether outcomes were in rows of their own."""
    drop_copies(log, schema, times)
    if not (schema.layout == Layout.IMPRESSIONS and schema.user and schema.labels):
        return schema
    time = times.sql if times else "row"
    has_folded = fold_outcomes(log, schema, time)
    drop_retries(log, schema, time)
    return replace(schema, folds=True) if has_folded else schema
