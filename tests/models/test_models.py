"""What must hold of every model in the registry."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from variety import SCHEMA, VARIANTS, make

from ctr_infer.layers.batch import Batch
from ctr_infer.runtime.random_inputs import random_inputs
from ctr_infer.schema import HISTORY_LENGTH, Group, Role

pytestmark = pytest.mark.parametrize("variant", VARIANTS)


def inputs_for(model, users=4, candidates=5, steps=6, lengths=None):
    arrays = random_inputs(model.inputs, users, candidates, steps, np.random.default_rng(0))
    return arrays | ({} if lengths is None else {HISTORY_LENGTH: np.array(lengths)})


def scores(model, inputs):
    with torch.no_grad():
        return model.eval().score(Batch.from_inputs(inputs))


def training_step(model, inputs):
    """Logits, the model's own loss, and every gradient. Noise is always the same one item."""
    item = {
        e.column.name: torch.as_tensor(inputs[e.name][0, :1])
        for e in model.inputs
        if e.group == Group.CANDIDATE
    }

    def sample_items(count):
        return {name: value.repeat_interleave(count, 0) for name, value in item.items()}

    torch.manual_seed(0)
    model.train().zero_grad()
    logits, losses = model.training_step(Batch.from_inputs(inputs), sample_items)
    own_loss = sum(losses.values(), torch.zeros(()))
    (logits.sigmoid().sum() + own_loss).backward()
    return logits, own_loss, {name: each.grad for name, each in model.named_parameters()}


def with_more_padding(model, inputs):
    """Twice as many steps, and rubbish in all that are not real."""
    padded = dict(inputs)
    for name in (each.name for each in model.inputs if each.group == Group.HISTORY):
        padded[name] = np.concatenate([inputs[name]] * 2, 1)
        padding = np.arange(padded[name].shape[1]) >= inputs[HISTORY_LENGTH][:, None]
        padded[name][padding] = np.nan if padded[name].dtype.kind == "f" else 3
    return padded


@pytest.mark.parametrize(
    ("shape", "lengths"),
    [((2, 3, 0), None), ((2, 3, 1), None), ((2, 0, 4), None), ((2, 3, 4), [0, 0])],
)
def test_empty_and_tiny_requests_give_finite_scores(variant, shape, lengths):
    model = make(variant)
    result = scores(model, inputs_for(model, *shape, lengths))
    assert result.shape == shape[:2]
    assert result.isfinite().all()


@pytest.mark.parametrize("steps", [0, 1, 3])
def test_a_batch_of_one_row_trains(variant, steps):
    model = make(variant)
    logits, own_loss, gradients = training_step(model, inputs_for(model, 1, 1, steps))
    assert (logits + own_loss).isfinite().all()
    assert all(each.isfinite().all() for each in gradients.values() if each is not None)


def test_padding_changes_no_score_loss_or_gradient(variant):
    model = make(variant)
    inputs = inputs_for(model, lengths=[6, 3, 1, 0])
    padded = with_more_padding(model, inputs)
    torch.testing.assert_close(scores(model, padded), scores(model, inputs))
    torch.testing.assert_close(
        training_step(model, padded), training_step(model, inputs), rtol=1e-4, atol=1e-4
    )


def test_lengths_are_clamped(variant):
    model = make(variant)
    wild, tame = (inputs_for(model, lengths=each) for each in ([-3, 7, 2**40, 2], [0, 6, 6, 2]))
    assert torch.equal(scores(model, wild), scores(model, tame))


def test_a_score_depends_on_no_other_candidate_or_user(variant):
    model = make(variant)
    inputs = inputs_for(model, candidates=20, lengths=[6, 3, 1, 0])
    alone = {
        k: v[1:2, [17, 2]] if k.startswith("candidate.") else v[1:2] for k, v in inputs.items()
    }
    torch.testing.assert_close(scores(model, alone), scores(model, inputs)[1:2, [17, 2]])


def test_every_input_that_a_model_asks_for_moves_its_scores(variant):
    model = make(variant)
    inputs = inputs_for(model, users=12)
    for each in model.inputs:
        changed = inputs | {each.name: np.roll(inputs[each.name], 1, 0)}
        assert not torch.equal(scores(model, changed), scores(model, inputs)), each.name


def test_every_parameter_receives_a_gradient(variant):
    model = make(variant)
    _, _, gradients = training_step(model, inputs_for(model, users=30))
    assert [name for name, each in gradients.items() if each is None or not each.any()] == []


def test_the_models_own_loss_keeps_its_scale_in_a_larger_batch(variant):
    model = make(variant, **{"dropout": 0} if hasattr(make(variant).settings, "dropout") else {})
    inputs = inputs_for(model, lengths=[6, 3, 1, 0])
    tripled = {name: np.concatenate([each] * 3) for name, each in inputs.items()}
    torch.testing.assert_close(training_step(model, tripled)[1], training_step(model, inputs)[1])


def test_an_item_id_alone_is_enough(variant):
    item = [column for column in SCHEMA.with_role(Role.ITEM) if column.name == "item"]
    model = make(variant, replace(SCHEMA, columns=tuple(item), user=None, time=None))
    assert {each.name for each in model.inputs} == {"history.item", "candidate.item"}
    assert scores(model, inputs_for(model)).std() > 0


def test_no_column_is_left_unread_but_the_users_id_and_the_clock(variant):
    read = {each.column.name for each in make(variant).inputs}
    assert {column.name for column in SCHEMA.columns} - read <= {SCHEMA.user, SCHEMA.time}
