// ctr_infer._native: what this CPU and GPU can run, the CPU kernels on numpy arrays, and ids.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "core/heap_host.h"
#include "core/recurrence.h"
#include "cuda/kernels.h"
#include "python/ids.h"

namespace py = pybind11;

namespace {

template <class T>
using Contiguous = py::array_t<T, py::array::c_style>;

template <class T>
ctr::Array<const T> view(const Contiguous<T>& array) {
  static_assert(sizeof(py::ssize_t) == sizeof(int64_t));
  return {array.data(), reinterpret_cast<const int64_t*>(array.shape()),
          static_cast<size_t>(array.ndim())};
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (int rank = 0; ctr::instruction_set(rank); ++rank)
    names.push_back(ctr::instruction_set(rank));
  return names;
}

Contiguous<float> recurrence(const Contiguous<float>& sequence, const Contiguous<int64_t>& lengths,
                             const std::optional<Contiguous<float>>& attend,
                             const std::array<Contiguous<float>, 4>& w, const char* cell,
                             const char* attention, const char* precision,
                             const char* instruction_set) {
  ctr::HeapHost host(instruction_set ? ctr::kernels_named(instruction_set)
                                     : ctr::default_kernels());
  const auto packed = ctr::pack(ctr::cell_named(cell), ctr::precision_named(precision),
                                {view(w[0]), view(w[1]), view(w[2]), view(w[3])}, host);
  const auto call = ctr::describe(packed, ctr::attention_named(attention), view(sequence),
                                  view(lengths), attend ? view(*attend) : ctr::Floats{});
  Contiguous<float> output(call.output_shape);
  ctr::forward(call, output.mutable_data(), host);
  return output;
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  using namespace py::literals;
  bind_ids(module);
  module.def("instruction_sets", instruction_sets, "Those that this CPU can run, best first.");
  module.def(
      "instruction_set", [] { return ctr::name_of(ctr::default_kernels()); }, "The one in use.");
#ifdef CTR_HAS_CUDA
  module.attr("HAS_CUDA") = true;
#else
  module.attr("HAS_CUDA") = false;
#endif
  module.def("cuda_obstacle", ctr::cuda::obstacle, "index"_a = 0,
             "Why the kernels cannot run on that GPU; empty if they can.");
  module.def("recurrence", recurrence, "sequence"_a, "lengths"_a, "attend"_a, "weights"_a,
             "cell"_a.none(false), "attention"_a.none(false), "precision"_a.none(false) = "fp32",
             "instruction_set"_a = py::none(),
             "The forward pass of ctr_infer.ops.recurrence, on one thread.");
}
