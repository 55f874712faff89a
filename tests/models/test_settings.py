import pytest

from ctr_infer import InputError
from ctr_infer.models import MODELS, model_class, register_model


def test_text_and_typed_values_give_the_same_settings():
    typed = {"cell": "agru", "alpha": 0.5, "user_id": True, "embedding_dim": 8}
    text = {"cell": "AGRU", "alpha": " 0.5", "user-id": "true", "embedding_dim": "8"}
    assert MODELS["dien"].Settings.parse(text) == MODELS["dien"].Settings(**typed)
    assert MODELS["dien"].Settings.parse(typed) == MODELS["dien"].Settings(**typed)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"cel": "gru"}, "no setting 'cel'.*cell"),
        ({"cell": "lstm"}, "cell must be one of gru, .*'lstm'"),
        ({"dropout": "1"}, "dropout must be a number, at least 0 and below 1"),
        ({"alpha": "nan"}, "alpha must be a number"),
        ({"embedding_dim": "1.5"}, "whole number"),
        ({"user_id": "maybe"}, "true, false"),
    ],
)
def test_a_bad_setting_is_named(values, message):
    with pytest.raises(InputError, match=message):
        MODELS["dien"].Settings.parse(values)


@pytest.mark.parametrize("name", MODELS)
def test_every_setting_is_described_and_its_default_is_valid(name):
    described = MODELS[name].Settings.describe()
    assert all(description for _, _, description in described)
    assert (
        MODELS[name].Settings.parse({key: default for key, default, _ in described})
        == MODELS[name].Settings()
    )


def test_the_registry_refuses_unknown_and_taken_names():
    with pytest.raises(InputError, match=r"'dein'.*dien"):
        model_class("dein")
    with pytest.raises(InputError, match="already"):
        register_model("dien", MODELS["din"])
