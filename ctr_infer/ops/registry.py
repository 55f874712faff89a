"""Every fused operator, by its name in a graph. A new operator's file needs one line here."""

from ctr_infer.ops import (
    attention_mlp,
    counts,
    dense,
    lookup,
    mean,
    numbers,
    pairs,
    recurrence,
    search,
)

OPERATORS = {
    each.name: each
    for each in (
        *attention_mlp.OPERATORS.values(),
        counts.OPERATOR,
        *dense.OPERATORS.values(),
        *lookup.OPERATORS,
        mean.OPERATOR,
        numbers.OPERATOR,
        *pairs.OPERATORS.values(),
        *recurrence.OPERATORS.values(),
        *search.OPERATORS.values(),
    )
}
