"""The model repository, as Triton's own schema reads it. No server is involved."""

import shutil
from pathlib import Path

import numpy as np
import onnx_ir as ir
import onnxruntime
import pytest
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2 as schema

from ctr_infer import InputError, _native, export_run, train_and_export
from ctr_infer.cli.export import main
from ctr_infer.export import bundle as writer
from ctr_infer.export.graph import fused_operators

TYPES = {
    "tensor(string)": schema.TYPE_STRING,
    "tensor(int64)": schema.TYPE_INT64,
    "tensor(float)": schema.TYPE_FP32,
}


def config_of(model):
    return text_format.Parse((model / "config.pbtxt").read_text(), schema.ModelConfig())


def test_the_config_describes_the_graph_which_runs_on_the_library_it_names(raw_log, log_run):
    model = log_run.folder / "repository" / "bündle"
    config = config_of(model)
    assert (config.name, config.backend, config.max_batch_size) == ("bündle", "onnxruntime", 0)
    (library,) = map(Path, config.model_operations.op_library_filename)
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(str(model.parent / library.relative_to('/srv/my "models"')))
    graph = model / "1/model.onnx/model.onnx"
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    actual = [*session.get_inputs(), *session.get_outputs()]
    assert 'candidate.say "ça\\" }\n' in [each.name for each in config.input]
    assert [(e.name, e.data_type, list(e.dims)) for e in (*config.input, *config.output)] == [
        (each.name, TYPES[each.type], [x if isinstance(x, int) else -1 for x in each.shape])
        for each in actual
    ]
    inputs = raw_log.test_vectors()["request"]
    expected = inputs.pop("score")
    np.testing.assert_allclose(session.run(None, inputs)[0], expected, rtol=0, atol=1e-5)


def test_the_command_adds_a_model_and_replaces_only_what_it_wrote(run, tmp_path, capsys):
    repository, out = tmp_path / "models", tmp_path / "dien"
    model = repository / "dien"
    (repository / "other").mkdir(parents=True)
    flags = f"--checkpoint {run.folder} --out {out} --triton {repository}"
    with pytest.raises(SystemExit, match="0"):
        main(f"{flags} --embedding-precision fp16 --raw-ids".split())
    printed = capsys.readouterr().out
    assert "2.0x less than in fp32" in printed
    assert "validation rows, AUC goes from 0." in printed
    assert f"must find {repository} at /models" in printed
    assert config_of(model).model_operations.op_library_filename == [
        "/models/dien/libctr_infer_ort.so"
    ]
    assert (model / "1/model.onnx").read_bytes() == (out / "model.onnx").read_bytes()

    shutil.rmtree(out)
    with pytest.raises(InputError, match="already holds a Triton model"):
        export_run(run, out, triton=repository)
    tuned = (model / "config.pbtxt").read_text() + "instance_group { count: 2 }"
    (model / "config.pbtxt").write_text(tuned)
    with pytest.raises(InputError, match=r"config\.pbtxt has been edited"):
        export_run(run, out, triton=repository, overwrite=True)

    (model / "configs").mkdir()
    (model / "config.pbtxt").rename(model / "configs/tuned.pbtxt")
    export_run(run, out, triton=repository, portable=True, overwrite=True)
    assert (model / "configs/tuned.pbtxt").read_text() == tuned
    assert not config_of(model).HasField("model_operations")
    assert not list(model.glob("*.so"))
    assert sorted(each.name for each in repository.iterdir()) == ["dien", "other"]


@pytest.mark.skipif(not _native.HAS_CUDA, reason="built without CUDA")
def test_for_a_gpu_it_turns_tf32_off_and_names_a_library_with_every_kernel(run, tmp_path):
    flags = f"--checkpoint {run.folder} --out {tmp_path}/m --triton {tmp_path}/r --triton-gpu"
    with pytest.raises(SystemExit, match="0"):
        main(flags.split())
    config = config_of(tmp_path / "r/m")
    assert [each.kind for each in config.instance_group] == [schema.ModelInstanceGroup.KIND_GPU]
    (accelerator,) = config.optimization.execution_accelerators.gpu_execution_accelerator
    assert (accelerator.name, dict(accelerator.parameters)) == ("cuda", {"use_tf32": "0"})

    (library,) = map(Path, config.model_operations.op_library_filename)
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(str(tmp_path / "r" / library.relative_to("/models")))
    options.optimized_model_filepath = str(tmp_path / "opened.onnx")
    graph = tmp_path / "r/m/1/model.onnx"
    onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    before, after = (set(fused_operators(ir.load(x))) for x in (graph, tmp_path / "opened.onnx"))
    assert before == after > {"Gru", "DotAugru"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"raw_ids": True, "portable": True}, "leave one of them out"),
        ({"embedding_precision": "int4"}, "fp32 or fp16 or int8"),
        ({"triton_root": "/models"}, "give that too"),
        ({"triton_gpu": True}, "give that too"),
        ({"triton": "models", "triton_gpu": True}, "installed without them"),
        ({"triton": "models", "triton_root": "models"}, "absolute path"),
        ({"triton": "."}, "one inside the other"),
        ({"triton": "dien/models"}, "one inside the other"),
        ({"triton": "theirs", "overwrite": True}, "will not be replaced"),
    ],
)
def test_what_cannot_work_is_refused_before_training(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_native, "HAS_CUDA", False)
    monkeypatch.setattr(writer, "Job", lambda *_, **__: pytest.fail("training started"))
    Path("theirs/dien").mkdir(parents=True)
    Path("theirs/dien/config.pbtxt").write_text("mine")
    with pytest.raises(InputError, match=message):
        train_and_export("dien", "dien", **options)
    assert sorted(map(str, Path().rglob("*"))) == [
        "theirs",
        "theirs/dien",
        "theirs/dien/config.pbtxt",
    ]
