"""The recurrences in standard ONNX operators. Each weight has a block of rows for each gate."""

from ctr_infer.ops.operator import MASKS

_WEIGHTS = ("W", "R", "Wb", "Rb")


def gru(*, stock: bool) -> str:
    """`sequence_lens` is unused because OpenVINO ignores it. `stock` leaves padding unmasked."""
    reordered = "".join(
        f"""{_split_rows(w, "ruc")}
        {w}_ordered = Concat <axis = 0> ({w}_u, {w}_r, {w}_c)
        {w}_gru = Unsqueeze ({w}_ordered, axis0)"""
        for w in _WEIGHTS
    )
    return f"""{MASKS} {reordered}
        biases = Concat <axis = 1> (Wb_gru, Rb_gru)
        by_step = Transpose <perm = [1, 0, 2]> (sequence)
        states = GRU <hidden_size: int = @hidden_size, linear_before_reset = 1>
            (by_step, W_gru, R_gru, biases)
        one_direction = Squeeze (states, axis1)
        by_user = Transpose <perm = [1, 0, 2]> (one_direction)
        result = {"Identity (by_user)" if stock else "Where (mask_rows, by_user, zero)"}"""


def evolution(cell: str, attention: str, *, stock: bool) -> str:
    """Attention for all steps at once, then the scan. `stock` is faster, for `N = 1` alone."""
    per_step = "Identity ({})" if stock else "Unsqueeze ({}, axis2)"
    return f"""{MASKS} {scores(attention, stock=stock)} {softmax("scores")}
        shares_by_step = Transpose <perm = [2, 0, 1]> (attention)
        a_all = {"Identity (shares_by_step)" if stock else "Unsqueeze (shares_by_step, axis3)"}
        running = Cast <to = 1> (mask_rows)
        running_by_step = Transpose <perm = [1, 0, 2]> (running)
        m_all = {per_step.format("running_by_step")}
        sequence_by_step = Transpose <perm = [1, 0, 2]> (clean)
        by_step = {per_step.format("sequence_by_step")}
        leading = Shape <end = {1 if stock else 2}> (attend)
        {scan(cell, rows=stock)}
        result = {"Unsqueeze (final, axis1)" if stock else "Identity (final)"}"""


def scores(attention: str, *, stock: bool) -> str:
    """`scores` `[U, N, T]`, and the sequence as `clean`, with finite padding."""
    dot = """
        keys = Transpose <perm = [0, 2, 1]> (clean)
        scores = MatMul (attend, keys)"""
    return f"""
        clean = {"Identity (sequence)" if stock else "Where (mask_rows, sequence, zero)"}
        {dot if attention == "dot" else "scores = Identity (attend)"}"""


def softmax(name: str) -> str:
    """Of `name` over real steps, as `attention`."""
    return f"""
        lowest = Constant <value_float = -3.0e38> ()
        masked = Where (mask_columns, {name}, lowest)
        shares = Softmax (masked)
        kept = Cast <to = 1> (mask_columns)
        attention = Mul (shares, kept)"""


def scan(cell: str, *, rows: bool) -> str:
    """The `final` state, of shape `leading` and `H`, after every step of the inputs `by_step`.

    It also reads the attention `a_all` and, for cells that need it, the mask `m_all`. With `rows`,
    each state has an input of its own: they are then matrices, to which `Gemm` applies.
    """
    gates = "rc" if cell == "agru" else "ruc"
    joint = not rows and cell in ("agru", "augru")
    inputs = ["j", "c"] if joint else list(gates)
    scanned = [f"x_{g}" for g in inputs] + ["a"] + ["m"] * (cell in ("aigru", "augru-authors"))
    # Without these ranks, OpenVINO returns an empty state.
    kind = "float[?, ?]" if rows else "float[?, ?, ?]"
    arguments = ", ".join(f"{kind} {each}" for each in ["h", *scanned])
    return f"""{_gate_weights(cell, gates)} {"".join(_projection(cell, g) for g in inputs)}
        H = Shape <start = 1> (R)
        state_shape = Concat <axis = 0> (leading, H)
        start = Expand (zero, state_shape)
        final = Scan (start, {", ".join(f"{each}_all" for each in scanned)})
            <num_scan_inputs = {len(scanned)}, body = step ({arguments}) => ({kind} h_next) {{
                {_step(cell, gates, rows=rows, joint=joint)}
            }}>"""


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


def _gate_weights(cell: str, gates: str) -> str:
    """Constant folding leaves `Wt_g`, `Rt_g` and `b_g` for each gate, and for all as `j`."""
    nodes = "".join(_split_rows(w, gates) for w in _WEIGHTS) + "\nRt_j = Transpose (R)"
    for g in gates:
        nodes += f"\nWt_{g} = Transpose (W_{g})  Rt_{g} = Transpose (R_{g})"
        is_reset = g == "c" and cell != "augru-authors"
        nodes += f"\nb_{g} = " + ("Identity (Wb_c)" if is_reset else f"Add (Wb_{g}, Rb_{g})")
    # In the joint form the proposal's columns carry its recurrent bias, and no input.
    return f"""{nodes}
        W_none = Mul (Wt_c, zero)
        Wt_j = Concat <axis = 1> ({"".join(f"Wt_{g}, " for g in gates[:-1])} W_none)
        b_j = Concat <axis = 0> ({"".join(f"b_{g}, " for g in gates[:-1])} Rb_c)"""


def _projection(cell: str, g: str) -> str:
    if cell == "aigru":  # attention scales the input, but not the bias
        return f"\nx_{g}_all = MatMul (by_step, Wt_{g})"
    return f"\nx_{g}_raw = MatMul (by_step, Wt_{g})  x_{g}_all = Add (x_{g}_raw, b_{g})"


def _step(cell: str, gates: str, *, rows: bool, joint: bool) -> str:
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
