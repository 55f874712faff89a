"""Every fused operator, by its name in a graph. A new operator's file needs one line here."""

from ctr_infer.ops import attention_mlp, recurrence

OPERATORS = {
    each.name: each
    for each in (
        *attention_mlp.OPERATORS.values(),
        *recurrence.OPERATORS.values(),
    )
}
