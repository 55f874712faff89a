// CPU and CUDA implementations of the operators that ctr_infer/ops declares.
//
// This file ships as source. It uses only torch's stable ABI, and is compiled on first use
// against whichever torch is installed, with USE_CUDA if both that and ctr-infer have CUDA.
#include <torch/csrc/stable/library.h>

#include "call.h"

namespace ctr::binding {
namespace {

using Tensors = std::vector<Tensor>;

float* data(const Tensor& tensor) { return static_cast<float*>(tensor.mutable_data_ptr()); }

CellWeights cell_weights(Arguments& call, const Tensors& w) {
  STD_TORCH_CHECK(w.size() == 4, "a cell has two weights and two biases");
  return {call.floats(w[0]), call.floats(w[1]), call.floats(w[2]), call.floats(w[3])};
}

template <class Call>
Recurrence problem_of(Call& call, const Tensor& sequence, const Tensor& lengths,
                      const std::optional<Tensor>& attend, const CellWeights& weights,
                      const std::string& cell, const std::string& attention, int64_t search = 0) {
  return describe(call.prepare(cell_named(cell.c_str()), weights),
                  attention_named(attention.c_str()), call.floats(sequence), call.lengths(lengths),
                  attend ? call.floats(*attend) : Floats{}, search);
}

// `search` is one int64_t for the operator that takes it, and nothing for the one that does not.
template <class Call, class... Search>
Tensor recurrence(Tensor sequence, Tensor lengths, std::optional<Tensor> attend, Tensors weights,
                  std::string cell, std::string attention, Search... search) {
  Call call(sequence);
  const CellWeights views = cell_weights(call, weights);
  const auto problem =
      problem_of(call, sequence, lengths, attend, views, cell, attention, search...);
  Tensor output = torch::stable::new_empty(sequence, problem.output_shape);
  call.forward(problem, views, data(output));
  return output;
}

// The gradients of the sequence, the four weights and, if it was given, `attend`.
template <class Call, class... Search>
Tensors recurrence_backward(Tensor gradient, Tensor sequence, Tensor lengths,
                            std::optional<Tensor> attend, Tensors weights, std::string cell,
                            std::string attention, Search... search) {
  Call call(sequence);
  const CellWeights views = cell_weights(call, weights);
  const auto problem =
      problem_of(call, sequence, lengths, attend, views, cell, attention, search...);
  Tensors d;
  const auto like = [&](const Tensor& tensor) {
    return data(d.emplace_back(torch::stable::new_empty(tensor, tensor.sizes())));
  };
  Gradients gradients{};
  gradients.sequence = like(sequence);
  gradients.input = like(weights[0]);
  gradients.recurrent = like(weights[1]);
  gradients.input_bias = like(weights[2]);
  gradients.recurrent_bias = like(weights[3]);
  if (attend) gradients.attend = like(*attend);
  call.backward(problem, views, call.floats(gradient), gradients);
  return d;
}

template <class Call>
Tensor attention_mlp(Tensor keys, Tensor lengths, Tensor queries, Tensors weights,
                     std::string activation) {
  Call call(keys);
  std::vector<Floats> views;
  for (const Tensor& weight : weights) views.push_back(call.floats(weight));
  const auto problem =
      describe(call.prepare(activation_named(activation.c_str()), views.data(), views.size()),
               call.floats(keys), call.lengths(lengths), call.floats(queries));
  Tensor output = torch::stable::new_empty(keys, problem.output_shape);
  call.forward(problem, views.data(), data(output));
  return output;
}

template <class Call, class Library>
void implement(Library& library) {
  library.impl("recurrence", TORCH_BOX(&recurrence<Call>));
  library.impl("recurrence_backward", TORCH_BOX(&recurrence_backward<Call>));
  library.impl("attention_mlp", TORCH_BOX(&attention_mlp<Call>));
  library.impl("search", TORCH_BOX((&recurrence<Call, int64_t>)));
  library.impl("search_backward", TORCH_BOX((&recurrence_backward<Call, int64_t>)));
}

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(ctr_infer, CPU, library) { implement<CpuCall>(library); }

#ifdef USE_CUDA
STABLE_TORCH_LIBRARY_IMPL(ctr_infer, CUDA, library) { implement<GpuCall>(library); }
#endif

}  // namespace ctr::binding
