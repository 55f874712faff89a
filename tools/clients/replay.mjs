// Replays bundles' test vectors on onnxruntime-web, the WebAssembly build that browsers also run.
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";
import * as ort from "onnxruntime-web";

const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

// JSON.parse reads integers as doubles, which hold every index and time exactly, even -2^63.
function toTensor({ type, shape, data }) {
  const convert = { int64: BigInt, float32: Number, string: String }[type];
  return new ort.Tensor(type, data.map(convert), shape);
}

// Relative above 1, and NaN if there is any.
function largestError(actual, expected) {
  if (actual.dims.join() !== expected.dims.join()) return Infinity;
  const error = (want, i) => Math.abs(actual.data[i] - want) / Math.max(1, Math.abs(want));
  return expected.data.reduce((largest, want, i) => Math.max(largest, error(want, i)), 0);
}

// WebAssembly sees no files, so it is also handed any weights that lie beside a large graph.
function load(model) {
  const beside = [`${model}.data`].filter(existsSync);
  const externalData = beside.map((path) => ({ path: basename(path), data: readFileSync(path) }));
  ort.env.wasm.numThreads = 1;
  return ort.InferenceSession.create(readFileSync(model), { externalData });
}

async function* replay(model, vectors, tolerance) {
  const session = await load(model);
  for (const path of readdirSync(vectors).map((name) => join(vectors, name))) {
    const tensors = readJson(path);
    const inputs = session.inputNames.map((name) => [name, toTensor(tensors[name])]);
    const outputs = await session.run(Object.fromEntries(inputs));
    const errorOf = (name) => largestError(outputs[name], toTensor(tensors[name]));
    const error = Math.max(...session.outputNames.map(errorOf));
    console.log(error <= tolerance ? "ok" : "FAILED", error.toExponential(1), path);
    yield error <= tolerance;
  }
  await session.release();
}

const passed = [];
for (const bundle of process.argv.slice(2)) {
  const { tolerance } = readJson(join(bundle, "manifest.json"));
  for (const prefix of existsSync(join(bundle, "item_model.onnx")) ? ["", "item_"] : [""]) {
    const model = join(bundle, `${prefix}model.onnx`);
    const vectors = join(bundle, `${prefix}test_vectors`);
    for await (const each of replay(model, vectors, tolerance)) passed.push(each);
  }
}
if (passed.length === 0) console.error("Nothing to replay. Usage: node replay.mjs BUNDLE...");
process.exitCode = passed.length > 0 && passed.every(Boolean) ? 0 : 1;
