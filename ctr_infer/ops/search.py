"""A recurrence in which each candidate takes only its `K` most attended steps, oldest first.

With `p` the softmax of the scores less the logarithm of their age, the newest step having age 1:

    w = max(0, p - the (K + 1)-th largest p)        a = w / (sum(w) + 1e-4)

A step's attention `a` has thus fallen to zero when it drops out, and the result is continuous.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

from ctr_infer.ops import recurrence
from ctr_infer.ops import recurrence_bodies as bodies
from ctr_infer.ops.backend import can_fuse, onnx_node
from ctr_infer.ops.masking import masked_softmax, real_steps, without_padding
from ctr_infer.ops.operator import MASKS, Operator
from ctr_infer.ops.recurrence import Attention, Cell, CellWeights

CELLS: tuple[Cell, ...] = ("augru", "agru")  # those whose state zero attention leaves alone
_ATTENTIONS: tuple[Attention, ...] = ("dot", "scores")
_SMOOTHING = 1e-4


def searched_recurrence(
    sequence: Tensor,
    lengths: Tensor,
    attend: Tensor,
    weights: Sequence[Tensor],
    cell: Cell,
    attention: Attention,
    search: int,
) -> Tensor:
    """`recurrence` over each candidate's `search` most attended steps."""
    if torch.onnx.is_in_onnx_export():
        shape = recurrence.output_shape(sequence, attend, weights)
        tensors = [sequence, lengths, attend, *weights]
        return onnx_node(OPERATORS[cell, attention], tensors, shape, search=search)
    run = torch.ops.ctr_infer.search if can_fuse(weights[0]) else search_reference
    return run(sequence, lengths, attend, list(weights), cell, attention, search)


def search_reference(
    sequence: Tensor,
    lengths: Tensor,
    attend: Tensor,
    weights: Sequence[Tensor],
    cell: Cell,
    attention: Attention,
    search: int,
) -> Tensor:
    """`searched_recurrence` in plain PyTorch, for any device and precision."""
    w = CellWeights(*weights)
    users, steps, _ = sequence.shape
    sequence = without_padding(sequence, lengths)
    mask = real_steps(lengths, steps).unsqueeze(1)  # [U, 1, T]
    age = mask.flip(2).cumsum(2).flip(2).clamp(min=1).to(sequence.dtype)
    scores = attend @ sequence.mT if attention == "dot" else attend
    shares = pad(masked_softmax(scores - age.log(), mask), (0, 1))  # so that one is left out

    top, places = shares.topk(min(search, steps) + 1)
    above = top[..., :-1] - top[..., -1:]
    places, order = places[..., :-1].sort()  # [U, N, K]
    focus = above.gather(2, order) / (above.sum(2, keepdim=True) + _SMOOTHING)
    owners = torch.arange(users, device=places.device).view(-1, 1, 1)
    projected = linear(sequence, w.input, w.input_bias)[owners, places.clamp(max=steps - 1)]

    state = sequence.new_zeros(recurrence.output_shape(sequence, attend, weights))
    for x, a in zip(projected.unbind(2), focus.unbind(2), strict=True):
        state = recurrence.step(cell, w, x, a.unsqueeze(2), state)
    return state


recurrence.define_with_backward("search", ", int search")


def _body(cell: Cell, attention: Attention, *, stock: bool) -> str:
    """After the search, each candidate is a row with a short history of its own.

    A row is added where there is none, because onnxruntime 1.24 aborts on a TopK of none.
    """
    return f"""{MASKS} {bodies.scores(attention, stock=stock)}
        within = Min (length, T)
        age_rows = Sub (within, step)
        age_number = Cast <to = 1> (age_rows)
        one = Constant <value_float = 1.0> ()
        age = Max (age_number, one)
        log_age = Log (age)
        log_age_columns = Unsqueeze (log_age, axis1)
        recent = Sub (scores, log_age_columns)
        {bodies.softmax("recent")}

        users_and_candidates = Shape <end = 2> (attend)
        short_of_one = Sub (axis1, users_and_candidates)
        rows_if_none = Max (short_of_one, axis0)
        none_before = Constant <value_ints = [0, 0, 0]> ()
        one_more_step = Concat <axis = 0> (none_before, rows_if_none, axis1)
        padded = Pad (attention, one_more_step)
        asked = Constant <value_int: int = @search> ()
        K = Min (T, asked)
        K_and_one = Add (K, axis1)
        top, top_places = TopK (padded, K_and_one)
        chosen = Slice (top, axis0, K, axis2)
        floor = Slice (top, K, K_and_one, axis2)
        above = Sub (chosen, floor)
        total = ReduceSum (above, axis2)
        smoothing = Constant <value_float = {_SMOOTHING}> ()
        divisor = Add (total, smoothing)
        unordered = Div (above, divisor)

        chosen_places = Slice (top_places, axis0, K, axis2)
        place_numbers = Cast <to = 1> (chosen_places)
        ordered_numbers, order = TopK <largest = 0> (place_numbers, K)
        padded_focus = GatherElements <axis = 2> (unordered, order)
        origin = Constant <value_ints = [0, 0]> ()
        focus = Slice (padded_focus, origin, users_and_candidates)
        own_numbers = Slice (ordered_numbers, origin, users_and_candidates)
        ordered = Cast <to = 7> (own_numbers)
        last = Sub (T, axis1)
        places = Min (ordered, last)

        U = Shape <end = 1> (sequence)
        step_total = Mul (U, T)
        step_limit = Squeeze (step_total, axis0)
        starts = Range (index0, step_limit, step_count)
        both_axes = Constant <value_ints = [1, 2]> ()
        start_columns = Unsqueeze (starts, both_axes)
        flat_places = Add (places, start_columns)
        place_rows = Flatten <axis = 2> (flat_places)
        places_by_step = Transpose (place_rows)
        all_steps = Flatten <axis = 2> (clean)
        by_step = Gather (all_steps, places_by_step)
        focus_rows = Flatten <axis = 2> (focus)
        focus_by_step = Transpose (focus_rows)
        a_all = Unsqueeze (focus_by_step, axis2)
        leading = Shape <end = 1> (focus_rows)
        {bodies.scan(cell, rows=True)}
        result_shape = Concat <axis = 0> (users_and_candidates, H)
        result = Reshape (final, result_shape)"""


def _operator(cell: Cell, attention: Attention) -> Operator:
    """Named `DotAugruSearch` and so on."""
    full = recurrence.OPERATORS[cell, attention]
    return replace(
        full,
        name=f"{full.name}Search",
        reference=partial(search_reference, cell=cell, attention=attention),
        body=_body(cell, attention, stock=False),
        stock_body=_body(cell, attention, stock=True),
        attributes={"search": "K"},
    )


OPERATORS = {form: _operator(*form) for form in product(CELLS, _ATTENTIONS)}
