// The fused kernel alone, on one thread, against this core's FMA peak and oneDNN's AUGRU.
#include <chrono>
#include <cstdio>
#include <functional>

#include "core/heap_host.h"
#include "onednn.h"

int64_t multiply_adds(int64_t rounds, float factor, float* sink);

namespace ctr::test {
namespace {

// Median seconds of each. They take turns, and a turn's first call only warms the caches.
std::vector<double> alternate(const std::vector<std::function<void()>>& contenders) {
  using Clock = std::chrono::steady_clock;
  std::vector<Doubles> times(contenders.size());
  for (int turn = 0; turn < 40; ++turn) {
    for (size_t i = 0; i < contenders.size(); ++i) {
      for (int call = 0; call < 4; ++call) {
        const auto start = Clock::now();
        contenders[i]();
        if (call) times[i].push_back(std::chrono::duration<double>(Clock::now() - start).count());
      }
    }
  }
  Doubles medians;
  for (Doubles& each : times) {
    std::sort(each.begin(), each.end());
    medians.push_back(each[each.size() / 2]);
  }
  return medians;
}

bool compare(const char* name, Sizes sizes) {
  std::mt19937 rng(0);
  const RecurrenceCase augru(Cell::kAugru, Attention::kDot, sizes, rng);
  const RecurrenceCase authors(Cell::kAugruAuthors, Attention::kDot, sizes, rng);
  OneDnnAugru onednn(authors);
  HeapHost weights;
  std::vector<float> output(sizes.candidates * sizes.hidden);
  const auto ours = [&](const RecurrenceCase& c, Precision precision) {
    return [&output, call = c.call(precision, weights)] {
      HeapHost host;
      forward(call, output.data(), host);
    };
  };
  onednn.run();
  ours(authors, Precision::kFloat32)();
  if (!(largest_error(output, onednn.last_states()) < 1e-5)) return false;

  float sink[16] = {};
  int64_t done = 0;
  const Doubles seconds = alternate({
      [&] { done = multiply_adds(500'000, 0.5f, sink); },
      ours(augru, Precision::kFloat32),
      ours(augru, Precision::kInt16),
      ours(authors, Precision::kFloat32),
      [&] { onednn.run(); },
  });
  // The input projection once, and for each candidate a dot product and the recurrent product.
  const auto [users, candidates, steps, inputs, hidden] = sizes;
  const double needed = steps * (3 * hidden * inputs + candidates * (inputs + 3 * hidden * hidden));
  const double peak = done / seconds[0];
  std::printf("| %s | %.2f | %.0f%% of %.0f GFLOP/s | %.2f | %.2f | %.2f | %.1fx |\n", name,
              1e3 * seconds[1], 100 * needed / seconds[1] / peak, 2e-9 * peak, 1e3 * seconds[2],
              1e3 * seconds[3], 1e3 * seconds[4], seconds[4] / seconds[3]);
  return true;
}

}  // namespace
}  // namespace ctr::test

int main() {
  using ctr::test::compare;
  std::printf("Milliseconds on %s, oneDNN %d.%d\n\n", ctr::name_of(ctr::default_kernels()),
              dnnl::version()->major, dnnl::version()->minor);
  std::puts(
      "| Workload | `augru` | Share of peak | `augru`, int16 | `augru-authors` | oneDNN | Ratio |");
  std::puts("|---|--:|--:|--:|--:|--:|--:|");
  if (compare("request", {1, 256, 100, 36, 36}) && compare("wide", {1, 256, 100, 108, 108}))
    return 0;
  std::fputs("oneDNN and the kernel disagree, so were not timed\n", stderr);
  return 1;
}
