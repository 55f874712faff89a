// Replays bundles' test vectors on onnxruntime's C++ API, with or without the kernel library.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <vector>

using nlohmann::json;
using std::filesystem::path;

json read_json(const path& file) {
  std::ifstream stream(file);
  if (!stream) throw std::runtime_error("Cannot read " + file.string());
  return json::parse(stream);
}

float to_float(const json& number) {
  return number.is_string() ? std::stof(number.get<std::string>()) : number.get<float>();
}

Ort::Value to_tensor(const json& given) {
  const std::vector<int64_t> shape = given.at("shape");
  const std::string type = given.at("type");
  const json& data = given.at("data");
  Ort::AllocatorWithDefaultOptions allocator;
  auto tensor = Ort::Value::CreateTensor(allocator, shape.data(), shape.size(),
                                         type == "string"  ? ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING
                                         : type == "int64" ? ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64
                                                           : ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  for (size_t i = 0, count = tensor.GetTensorTypeAndShapeInfo().GetElementCount(); i < count; ++i) {
    if (type == "string") {
      tensor.FillStringTensorElement(data.at(i).get<std::string>().c_str(), i);
    } else if (type == "int64") {
      tensor.GetTensorMutableData<int64_t>()[i] = data.at(i);
    } else {
      tensor.GetTensorMutableData<float>()[i] = to_float(data.at(i));
    }
  }
  return tensor;
}

// Relative above 1, and NaN if there is any.
float largest_error(const Ort::Value& actual, const json& expected) {
  const auto layout = actual.GetTensorTypeAndShapeInfo();
  if (expected.at("shape") != layout.GetShape()) return INFINITY;
  float largest = 0;
  for (size_t i = 0; i < layout.GetElementCount(); ++i) {
    const float want = to_float(expected.at("data").at(i));
    const float error =
        std::abs(actual.GetTensorData<float>()[i] - want) / std::max(1.f, std::abs(want));
    if (std::isnan(error) || error > largest) largest = error;
  }
  return largest;
}

float replay(Ort::Session& session, const json& tensors) {
  const std::vector<std::string> outputs = session.GetOutputNames();
  Ort::IoBinding binding(session);
  for (const std::string& name : session.GetInputNames()) {
    binding.BindInput(name.c_str(), to_tensor(tensors.at(name)));
  }
  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  for (const std::string& name : outputs) binding.BindOutput(name.c_str(), memory);
  session.Run(Ort::RunOptions(), binding);
  const std::vector<Ort::Value> values = binding.GetOutputValues();
  float largest = 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const float error = largest_error(values.at(i), tensors.at(outputs[i]));
    if (std::isnan(error) || error > largest) largest = error;
  }
  return largest;
}

int main(int argc, char** argv) try {
  const char* library = argc > 2 && argv[1] == std::string("--library") ? argv[2] : nullptr;
  const std::vector<path> bundles(argv + (library ? 3 : 1), argv + argc);

  setenv("ORT_DISABLE_TELEMETRY", "1", /*overwrite=*/0);
  Ort::Env environment;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1);
  if (library) options.RegisterCustomOpsLibrary(library);

  std::vector<bool> passed;
  for (const path& bundle : bundles) {
    const float tolerance = read_json(bundle / "manifest.json").at("tolerance");
    for (const std::string prefix : {"", "item_"}) {
      const path model = bundle / (prefix + "model.onnx");
      if (prefix == "item_" && !exists(model)) continue;
      Ort::Session session(environment, model.c_str(), options);
      for (const path& file :
           std::filesystem::directory_iterator(bundle / (prefix + "test_vectors"))) {
        const float error = replay(session, read_json(file));
        passed.push_back(error <= tolerance);
        std::printf("%s %.1e %s\n", passed.back() ? "ok" : "FAILED", error, file.c_str());
      }
    }
  }
  if (passed.empty())
    throw std::runtime_error("Nothing to replay. Usage: replay [--library FILE] BUNDLE...");
  return std::count(passed.begin(), passed.end(), false) > 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
