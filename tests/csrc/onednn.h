// oneDNN's AUGRU primitive on one user's problem. It gates like the cell augru-authors.
#pragma once

#include <dnnl.hpp>

#include "reference.h"

namespace ctr::test {

// The primitive has no notion of a shared history, nor of a softmax: both are done here, once.
class OneDnnAugru {
 public:
  explicit OneDnnAugru(const RecurrenceCase& c) {
    using Tag = dnnl::memory::format_tag;
    const auto [users, candidates, steps, inputs, hidden] = c.sizes;
    const std::vector<Doubles> given = c.exact_arguments();
    const dnnl::memory sequence = floats({steps, candidates, inputs}, Tag::tnc);
    const dnnl::memory attention = floats({steps, candidates, 1}, Tag::tnc);
    for (int64_t n = 0; n < candidates; ++n) {
      const Doubles shares = c.attention_of(given, 0, n);
      for (int64_t t = 0; t < steps; ++t) {
        data(attention)[t * candidates + n] = shares[t];
        std::copy_n(&given[c.kSequence][t * inputs], inputs,
                    data(sequence) + (t * candidates + n) * inputs);
      }
    }

    dnnl::memory input = floats({1, 1, inputs, 3, hidden}, Tag::ldgoi);
    dnnl::memory recurrent = floats({1, 1, hidden, 3, hidden}, Tag::ldgoi);
    const dnnl::memory bias = floats({1, 1, 3, hidden}, Tag::ldgo);
    for (int64_t unit = 0; unit < 3 * hidden; ++unit) {
      // Its update gate comes before its reset gate.
      const int64_t ours = unit < hidden ? unit + hidden : unit < 2 * hidden ? unit - hidden : unit;
      std::copy_n(&given[c.kInput][ours * inputs], inputs, data(input) + unit * inputs);
      std::copy_n(&given[c.kRecurrent][ours * hidden], hidden, data(recurrent) + unit * hidden);
      data(bias)[unit] = given[c.kInputBias][ours] + given[c.kRecurrentBias][ours];
    }

    const dnnl::memory states = floats({steps, candidates, hidden}, Tag::tnc);
    last_ = floats({1, 1, candidates, hidden}, Tag::ldnc);
    const auto any_layout = [](const dnnl::memory& weights) {
      return dnnl::memory::desc(weights.get_desc().get_dims(), dnnl::memory::data_type::f32,
                                Tag::any);
    };
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    const dnnl::augru_forward::primitive_desc plan(
        engine_, dnnl::prop_kind::forward_inference, dnnl::rnn_direction::unidirectional_left2right,
        sequence.get_desc(), {}, attention.get_desc(), any_layout(input), any_layout(recurrent),
        bias.get_desc(), states.get_desc(), last_.get_desc(), attributes);
    primitive_ = dnnl::augru_forward(plan);
    arguments_ = {
        {DNNL_ARG_SRC_LAYER, sequence},
        {DNNL_ARG_AUGRU_ATTENTION, attention},
        {DNNL_ARG_WEIGHTS_LAYER, packed(input, plan.weights_layer_desc())},
        {DNNL_ARG_WEIGHTS_ITER, packed(recurrent, plan.weights_iter_desc())},
        {DNNL_ARG_BIAS, bias},
        {DNNL_ARG_DST_LAYER, states},
        {DNNL_ARG_DST_ITER, last_},
        {DNNL_ARG_SCRATCHPAD, dnnl::memory(plan.scratchpad_desc(), engine_)},
    };
  }

  void run() {
    primitive_.execute(stream_, arguments_);
    stream_.wait();
  }

  Doubles last_states() const {
    return {data(last_), data(last_) + last_.get_desc().get_size() / sizeof(float)};
  }

 private:
  static float* data(const dnnl::memory& memory) {
    return static_cast<float*>(memory.get_data_handle());
  }

  dnnl::memory floats(const dnnl::memory::dims& shape, dnnl::memory::format_tag layout) const {
    return {{shape, dnnl::memory::data_type::f32, layout}, engine_};
  }

  dnnl::memory packed(dnnl::memory& weights, const dnnl::memory::desc& layout) {
    dnnl::memory copy(layout, engine_);
    dnnl::reorder(weights, copy).execute(stream_, weights, copy);
    stream_.wait();
    return copy;
  }

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream_{engine_};
  dnnl::primitive primitive_;
  std::unordered_map<int, dnnl::memory> arguments_;
  dnnl::memory last_;
};

}  // namespace ctr::test
