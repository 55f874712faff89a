"""Every fused operator, by its name in a graph. A new operator's file needs one line here."""

from ctr_infer.ops import attention_mlp, counts, dense, lookup, recurrence, search

OPERATORS = {
    each.name: each
    for each in (
        *attention_mlp.OPERATORS.values(),
        counts.OPERATOR,
        *dense.OPERATORS.values(),
        *lookup.OPERATORS,
        *recurrence.OPERATORS.values(),
        *search.OPERATORS.values(),
    )
}
