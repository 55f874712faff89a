"""What each operator computes, in ONNX's text syntax and standard operators.

A body reads `sequence` `[U, T, I]`, perhaps `attend`, its weights, and what `functions.py` puts
before it: small constants, and the masks `real_rows` `[U, T, 1]` and `real_columns` `[U, 1, T]`.
It writes `result`. It expects finite padding and no empty axis.
"""

from ctr_infer.ops.attention_mlp import Form
from ctr_infer.ops.recurrence import Attention, Cell, gate_count

CELL_WEIGHTS = ("W", "R", "Wb", "Rb")
MLP_WEIGHTS = {"sigmoid": ("W1", "B1", "W2", "B2", "Wo"), "prelu": ("W1", "B1", "slope", "Wo")}


def gru() -> str:
    """Every state, padding included. `sequence_lens` is unused because OpenVINO ignores it."""
    reordered = "".join(
        f"""{_split_rows(w, "ruc")}
        {w}_ordered = Concat <axis = 0> ({w}_u, {w}_r, {w}_c)
        {w}_gru = Unsqueeze ({w}_ordered, axis0)"""
        for w in CELL_WEIGHTS
    )
    return f"""{reordered}
        biases = Concat <axis = 1> (Wb_gru, Rb_gru)
        by_step = Transpose <perm = [1, 0, 2]> (sequence)
        states = GRU <hidden_size: int = @hidden_size, linear_before_reset = 1>
            (by_step, W_gru, R_gru, biases)
        one_direction = Squeeze (states, axis1)
        result = Transpose <perm = [1, 0, 2]> (one_direction)"""


def mlp(form: Form) -> str:
    """Every score, padding included."""
    activated = {
        "prelu": "last = PRelu (first, slope)",
        "sigmoid": """
            hidden = Sigmoid (first)
            W2_t = Transpose (W2)
            second_product = MatMul (hidden, W2_t)
            second = Add (second_product, B2)
            last = Sigmoid (second)""",
    }
    return f"""
        W1_t = Transpose (W1)
        W_query, W_key, W_product = Split <num_outputs = 3> (W1_t)
        queries = Unsqueeze (attend, axis2)
        keys = Unsqueeze (sequence, axis1)
        query_product = MatMul (queries, W_query)
        query_term = Add (query_product, B1)
        key_term = MatMul (keys, W_key)
        pairs = Mul (queries, keys)
        pair_term = MatMul (pairs, W_product)
        two_terms = Add (pair_term, key_term)
        first = Add (two_terms, query_term)
        {activated[form]}
        Wo_column = Unsqueeze (Wo, axis1)
        score_column = MatMul (last, Wo_column)
        result = Squeeze (score_column, axis3)"""


def evolution(cell: Cell, attention: Attention, *, rows: bool) -> str:
    """Attention and input projections for all steps at once, then a `Scan`.

    `rows` gives a faster form for `N = 1` alone, where the state is a matrix and `Gemm` applies.
    """
    gates = "ruc" if gate_count(cell) == 3 else "rc"
    joint = not rows and cell in ("agru", "augru")
    inputs = ["j", "c"] if joint else list(gates)
    scanned = [f"x_{g}" for g in inputs] + ["a"] + ["m"] * (cell in ("aigru", "augru-authors"))
    per_step = "Identity ({})" if rows else "Unsqueeze ({}, axis2)"
    # Without these ranks, OpenVINO returns an empty state.
    kind = "float[?, ?]" if rows else "float[?, ?, ?]"
    arguments = ", ".join(f"{kind} {each}" for each in ["h", *scanned])
    return f"""
        {_attention(attention)} {_gate_weights(cell, gates)}
        attention_by_step = Transpose <perm = [2, 0, 1]> (attention)
        a_all = {"Identity (attention_by_step)" if rows else "Unsqueeze (attention_by_step, axis3)"}
        running = Cast <to = 1> (real_rows)
        running_by_step = Transpose <perm = [1, 0, 2]> (running)
        m_all = {per_step.format("running_by_step")}
        sequence_by_step = Transpose <perm = [1, 0, 2]> (sequence)
        by_step = {per_step.format("sequence_by_step")}
        {"".join(_projection(cell, g) for g in inputs)}
        leading = Shape <end = {1 if rows else 2}> (attend)
        H = Shape <start = 1> (R)
        state_shape = Concat <axis = 0> (leading, H)
        start = Expand (zero, state_shape)
        final = Scan (start, {", ".join(f"{each}_all" for each in scanned)})
            <num_scan_inputs = {len(scanned)}, body = step ({arguments}) => ({kind} h_next) {{
                {_step(cell, gates, rows=rows, joint=joint)}
            }}>
        result = {"Unsqueeze (final, axis1)" if rows else "Identity (final)"}"""


def _split_rows(name: str, parts: str) -> str:
    """Equal parts, as `name_p`. The optimiser folds a constant's `Slice`, but not its `Split`."""
    nodes = f"""
        {name}_rows = Shape <end = 1> ({name})
        {name}_parts = Constant <value_ints = [{len(parts)}]> ()
        {name}_size = Div ({name}_rows, {name}_parts)
        {name}_edge0 = Identity (axis0)"""
    for i, part in enumerate(parts):
        nodes += f"""
        {name}_edge{i + 1} = Add ({name}_edge{i}, {name}_size)
        {name}_{part} = Slice ({name}, {name}_edge{i}, {name}_edge{i + 1})"""
    return nodes


def _attention(attention: Attention) -> str:
    dot = """
        keys = Transpose <perm = [0, 2, 1]> (sequence)
        scores = MatMul (attend, keys)"""
    return f"""
        {dot if attention == "dot" else "scores = Identity (attend)"}
        lowest = Constant <value_float = -3.0e38> ()
        masked = Where (real_columns, scores, lowest)
        shares = Softmax (masked)
        kept = Cast <to = 1> (real_columns)
        attention = Mul (shares, kept)"""


def _gate_weights(cell: Cell, gates: str) -> str:
    """Constant folding leaves `Wt_g`, `Rt_g` and `b_g` for each gate, and for all as `j`."""
    nodes = "".join(_split_rows(w, gates) for w in CELL_WEIGHTS) + "\nRt_j = Transpose (R)"
    for g in gates:
        nodes += f"\nWt_{g} = Transpose (W_{g})  Rt_{g} = Transpose (R_{g})"
        is_reset = g == "c" and cell != "augru-authors"
        nodes += f"\nb_{g} = " + ("Identity (Wb_c)" if is_reset else f"Add (Wb_{g}, Rb_{g})")
    # In the joint form the proposal's columns carry its recurrent bias, and no input.
    return f"""{nodes}
        W_none = Mul (Wt_c, zero)
        Wt_j = Concat <axis = 1> ({"".join(f"Wt_{g}, " for g in gates[:-1])} W_none)
        b_j = Concat <axis = 0> ({"".join(f"b_{g}, " for g in gates[:-1])} Rb_c)"""


def _projection(cell: Cell, g: str) -> str:
    if cell == "aigru":  # attention scales the input, but not the bias
        return f"\nx_{g}_all = MatMul (by_step, Wt_{g})"
    return f"\nx_{g}_raw = MatMul (by_step, Wt_{g})  x_{g}_all = Add (x_{g}_raw, b_{g})"


def _step(cell: Cell, gates: str, *, rows: bool, joint: bool) -> str:
    def affine(name: str, state: str, g: str, term: str) -> str:
        if rows:
            return f"{name} = Gemm ({state}, Rt_{g}, {term})"
        return f"{name}_raw = MatMul ({state}, Rt_{g})  {name} = Add ({name}_raw, {term})"

    nodes, x = [], "x"
    if cell == "aigru":
        nodes += [f"ax_{g} = Mul (x_{g}, a)  in_{g} = Add (ax_{g}, b_{g})" for g in gates]
        x = "in"
    if joint:
        sums = "".join(f"sum_{g}, " for g in gates[:-1])
        nodes.append(affine("sums", "h", "j", "x_j"))
        nodes.append(f"{sums} memory = Split <axis = -1, num_outputs = {len(gates)}> (sums)")
    else:
        nodes += [affine(f"sum_{g}", "h", g, f"{x}_{g}") for g in gates[:-1]]
    nodes += [f"{g} = Sigmoid (sum_{g})" for g in gates[:-1]]
    if cell == "augru-authors":
        nodes += ["gated = Mul (r, h)", affine("sum_c", "gated", "c", "x_c")]
    else:
        nodes += [] if joint else [affine("memory", "h", "c", "Rb_c")]
        nodes.append(f"gated = Mul (r, memory)  sum_c = Add (gated, {x}_c)")
    # Zero attention holds AGRU and AUGRU still over padding. The others need the mask m.
    share = {
        "agru": "",
        "augru": "z = Mul (u, a)",
        "aigru": "held = Mul (u, m)  z = Sub (m, held)",
        "augru-authors": "k = Sub (m, a)  held = Mul (u, k)  z = Sub (m, held)",
    }
    nodes += ["c = Tanh (sum_c)  gap = Sub (c, h)", share[cell]]
    nodes.append(f"move = Mul (gap, {'z' if share[cell] else 'a'})  h_next = Add (h, move)")
    return "\n".join(nodes)
