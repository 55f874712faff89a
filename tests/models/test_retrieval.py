"""What must hold of every retrieval model, and of the layers that define them."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from variety import SCHEMA

from ctr_infer import InputError
from ctr_infer.layers.batch import Batch
from ctr_infer.layers.inputs.steps import PackedSteps, Steps
from ctr_infer.layers.sequence.short_term import CausalBlock, SessionLSTM
from ctr_infer.models import MODELS
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.schema import HISTORY_LENGTH, Layout

VARIANTS = {
    "two-tower": ("two-tower", {}),
    "two-tower-plain": ("two-tower", {"residual": False, "user_id": True}),
    "youtube-dnn": ("youtube-dnn", {}),
    "youtube-dnn-paper": ("youtube-dnn", {"item_table": "separate", "residual": False}),
    "sdm": ("sdm", {}),
    "sdm-paper": ("sdm", {"item_table": "separate", "residual": False, "user_id": True}),
    "sdmma": ("sdm", {"user_attention": False, "long_term": False}),
    "psdmma": ("sdm", {"long_term": False}),
    "psdmmal-nos": ("sdm", {"side_fields": False}),
}
every_variant = pytest.mark.parametrize("variant", VARIANTS)


def make(variant, schema=SCHEMA, **overrides):
    name, settings = VARIANTS[variant]
    torch.manual_seed(0)
    cls = MODELS[name]
    model = cls(schema, cls.Settings.parse({"embedding_dim": 4} | settings | overrides))
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.5)
    if model.item_popularity:
        model.item_popularity.codes.random_(4000)
    return model.eval()


def inputs_for(lengths, steps):
    arrays = random_inputs(SCHEMA.inputs(), len(lengths), 3, steps, np.random.default_rng(0))
    return arrays | {HISTORY_LENGTH: np.array(lengths)}


def vectors(model, inputs):
    """From only the inputs that the model says it reads."""
    names = {HISTORY_LENGTH, *(each.name for each in model.inputs)}
    return model(Batch.from_inputs({name: inputs[name] for name in names}))


@every_variant
def test_a_users_vector_depends_on_neither_padding_nor_other_users(variant):
    model, lengths = make(variant), [0, 1, 4, 9]
    inputs = inputs_for(lengths, 9)
    for user, length in enumerate(lengths):
        alone = {name: each[user : user + 1] for name, each in inputs.items()}
        alone |= {name: each[:, :length] for name, each in alone.items() if "history." in name}
        torch.testing.assert_close(vectors(model, alone)[0], vectors(model, inputs)[user])


@every_variant
def test_every_parameter_receives_a_gradient(variant):
    model, batch = (
        make(variant, dropout=0).train(),
        Batch.from_inputs(inputs_for([0, 3, 12] * 40, 12)),
    )
    model.logits(batch).sin().sum().backward()
    learnt = {name: each for name, each in model.named_parameters() if each.requires_grad}
    assert [name for name, each in learnt.items() if each.grad is None or not each.grad.any()] == []


@pytest.mark.parametrize("layout", [Steps, PackedSteps])
def test_both_layouts_pool_as_a_plain_loop_does(layout):
    torch.manual_seed(0)
    history, queries, lengths = torch.randn(4, 5, 3), torch.randn(4, 3), torch.tensor([0, 2, 9, 4])
    oldest, steps = torch.tensor([0, 0, 3, 4]), layout({"x": history}, lengths)
    x = steps.columns["x"]
    for user, events in enumerate(each[:n] for each, n in zip(history, lengths, strict=True)):
        early = events[: oldest[user]]
        attended = (early @ queries[user]).softmax(0) @ early
        torch.testing.assert_close(steps.mean(x)[user, 0], events.mean(0).nan_to_num())
        torch.testing.assert_close(steps.attend(x, queries, oldest)[user], attended)
        assert steps.newest(x, 3)[user].equal(torch.cat([torch.zeros(3, 3), events])[-3:])


def test_the_sessions_lstm_is_torchs_from_the_first_event_on():
    ours, theirs, events = SessionLSTM(3, 2), torch.nn.LSTM(3, 2), torch.randn(1, 5, 3)
    order = [0, 1, 2, 3, 6, 7, 4, 5]  # torch has the proposal third
    state = [ours.read.weight, ours.recur.weight, ours.read.bias, torch.zeros(8)]
    theirs.load_state_dict({k: v[order] for k, v in zip(theirs.state_dict(), state, strict=True)})
    states = ours(events, torch.arange(5)[None] >= 2)[0]
    torch.testing.assert_close(states, torch.cat([torch.zeros(2, 2), theirs(events[0, 2:])[0]]))


def test_self_attention_is_torchs_under_a_causal_mask():
    ours, x = CausalBlock(6, 2, 0), torch.randn(1, 5, 6)
    theirs = torch.nn.MultiheadAttention(6, 2)
    state = [ours.project.weight, torch.zeros(18), ours.mix.weight, ours.mix.bias]
    theirs.load_state_dict(dict(zip(theirs.state_dict(), state, strict=True)))
    real = x[0, 1:]
    attended = theirs(real, real, real, attn_mask=torch.ones(4, 4).triu(1).bool())[0]
    torch.testing.assert_close(
        ours(x, torch.arange(5)[None] >= 1)[0, 1:], ours.norm(real + attended)
    )


@pytest.mark.parametrize(("gap", "first_of_session"), [(1799, 1), (1800, 4)])
def test_the_session_ends_at_a_pause_or_at_its_size(gap, first_of_session):
    model, inputs = make("psdmma"), inputs_for([6], 6)
    inputs["history.time"] = np.cumsum([[0, 1, 1, 1, gap, 1]], 1)
    inputs["history.item"] = np.full((1, 6), 2)
    before = vectors(model, inputs)
    changed = [inputs | {"history.item": 2 + (np.arange(6) == step)[None]} for step in range(6)]
    matters = [not vectors(model, each).equal(before) for each in changed]
    assert matters == [step >= first_of_session for step in range(6)]


def test_an_examples_age_matters_in_training_and_is_zero_in_serving():
    model, inputs = make("youtube-dnn", dropout=0), inputs_for([3], 3)
    model.start_from(1000, 2000)
    served = vectors(model, inputs)
    model.train().tower.eval()
    old, new = (model(Batch.from_inputs(inputs | {"context.time": [t]})) for t in (1000, 2000))
    torch.testing.assert_close(new, served)
    assert not torch.allclose(old, served)


@pytest.mark.parametrize(
    ("variant", "schema", "settings", "message"),
    [
        ("sdm", replace(SCHEMA, layout=Layout.TABLE), {}, "a table has none"),
        ("two-tower", replace(SCHEMA, layout=Layout.TABLE, item=""), {}, "no item column"),
        ("sdm", replace(SCHEMA, layout=Layout.SAMPLES), {"targets": 5}, "needs a log"),
    ],
)
def test_data_that_a_model_cannot_use_is_refused(variant, schema, settings, message):
    with pytest.raises(InputError, match=message):
        make(variant, schema, **settings)
