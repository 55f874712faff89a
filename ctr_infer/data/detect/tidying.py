"""Leaves one row for each thing that happened, in training and in every file that a model reads."""

from ctr_infer.data.detect.copies import drop_copies, drop_retries
from ctr_infer.data.detect.folding import fold_outcomes
from ctr_infer.data.read.relation import Relation
from ctr_infer.data.read.times import Times
from ctr_infer.schema import Layout, Schema


def tidy(log: Relation, schema: Schema, times: Times | None) -> Schema:
    """The schema says whether outcomes were in rows of their own."""
    drop_copies(log, schema, times)
    if not (schema.layout == Layout.IMPRESSIONS and schema.user and schema.labels):
        return schema
    schema = fold_outcomes(log, schema, times)
    drop_retries(log, schema, times.sql if times else "row")
    return schema
