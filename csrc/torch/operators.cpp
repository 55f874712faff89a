// CPU implementations of the operators that ctr_infer/ops declares.
//
// This file ships as source. It uses only torch's stable ABI, and is compiled on first use
// against whichever torch is installed.
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <deque>

#include "core/attention_mlp.h"
#include "core/heap_host.h"
#include "core/recurrence.h"

namespace {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using Tensors = std::vector<Tensor>;

// One call of an operator. Weights are packed afresh in each, since an optimiser changes them in
// place between calls.
class Call final : public ctr::HeapHost {
 public:
  int threads() const override { return torch::stable::get_num_threads(); }

  void run(int workers, Job job, void* context) override {
    torch::stable::parallel_for(0, workers, 1, [&](int64_t begin, int64_t end) {
      for (int64_t worker = begin; worker < end; ++worker) job(context, worker);
    });
  }

  ctr::Floats floats(const Tensor& tensor) {
    STD_TORCH_CHECK(tensor.scalar_type() == ScalarType::Float, "expected a float32 tensor");
    return view<float>(tensor);
  }

  ctr::Lengths lengths(const Tensor& tensor) {
    STD_TORCH_CHECK(tensor.scalar_type() == ScalarType::Long, "lengths must be int64");
    return view<int64_t>(tensor);
  }

  ctr::CellWeights cell_weights(const Tensors& weights) {
    STD_TORCH_CHECK(weights.size() == 4, "a cell has two weights and two biases");
    return {floats(weights[0]), floats(weights[1]), floats(weights[2]), floats(weights[3])};
  }

  ctr::Recurrence recurrence(const Tensor& sequence, const Tensor& length,
                             const std::optional<Tensor>& attend, const ctr::CellWeights& weights,
                             const std::string& cell, const std::string& attention) {
    const auto packed =
        ctr::pack(ctr::cell_named(cell.c_str()), ctr::Precision::kFloat32, weights, *this);
    return ctr::describe(packed, ctr::attention_named(attention.c_str()), floats(sequence),
                         lengths(length), attend ? floats(*attend) : ctr::Floats{});
  }

 private:
  template <class T>
  ctr::Array<const T> view(const Tensor& tensor) {
    STD_TORCH_CHECK(tensor.is_cpu(), "all tensors must be on the CPU");
    const Tensor& kept = kept_.emplace_back(torch::stable::contiguous(tensor));
    return {static_cast<const T*>(kept.const_data_ptr()), kept.sizes().data(),
            static_cast<size_t>(kept.dim())};
  }

  std::deque<Tensor> kept_;
};

float* data(const Tensor& tensor) { return static_cast<float*>(tensor.mutable_data_ptr()); }

Tensor recurrence(Tensor sequence, Tensor lengths, std::optional<Tensor> attend, Tensors weights,
                  std::string cell, std::string attention) {
  Call call;
  const auto problem =
      call.recurrence(sequence, lengths, attend, call.cell_weights(weights), cell, attention);
  Tensor output = torch::stable::new_empty(sequence, problem.output_shape);
  ctr::forward(problem, data(output), call);
  return output;
}

// The gradients of the sequence, the four weights and, if it was given, `attend`.
Tensors recurrence_backward(Tensor gradient, Tensor sequence, Tensor lengths,
                            std::optional<Tensor> attend, Tensors weights, std::string cell,
                            std::string attention) {
  Call call;
  const ctr::CellWeights cell_weights = call.cell_weights(weights);
  const auto problem = call.recurrence(sequence, lengths, attend, cell_weights, cell, attention);
  Tensors d;
  const auto like = [&](const Tensor& tensor) {
    return data(d.emplace_back(torch::stable::new_empty(tensor, tensor.sizes())));
  };
  ctr::Gradients gradients{};
  gradients.sequence = like(sequence);
  gradients.input = like(weights[0]);
  gradients.recurrent = like(weights[1]);
  gradients.input_bias = like(weights[2]);
  gradients.recurrent_bias = like(weights[3]);
  if (attend) gradients.attend = like(*attend);
  ctr::backward(problem, cell_weights, call.floats(gradient), gradients, call);
  return d;
}

Tensor attention_mlp(Tensor keys, Tensor lengths, Tensor queries, Tensors weights,
                     std::string form) {
  Call call;
  std::vector<ctr::Floats> views;
  for (const Tensor& weight : weights) views.push_back(call.floats(weight));
  const auto packed = ctr::pack(ctr::mlp_named(form.c_str()), views.data(), views.size(), call);
  const auto problem =
      ctr::describe(packed, call.floats(keys), call.lengths(lengths), call.floats(queries));
  Tensor output = torch::stable::new_empty(keys, problem.output_shape);
  ctr::forward(problem, data(output), call);
  return output;
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(ctr_infer, CPU, library) {
  library.impl("recurrence", TORCH_BOX(&recurrence));
  library.impl("recurrence_backward", TORCH_BOX(&recurrence_backward));
  library.impl("attention_mlp", TORCH_BOX(&attention_mlp));
}
