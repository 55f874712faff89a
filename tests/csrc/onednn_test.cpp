// The cell augru-authors against an AUGRU that others wrote.
#include "onednn.h"

#include <cstdio>

#include "core/heap_host.h"

int main() {
  using namespace ctr;
  using namespace ctr::test;
  std::mt19937 rng(0);
  int passed = 0, failed = 0;
  for (const Sizes& sizes :
       {Sizes{1, 1, 9, 7, 7}, Sizes{1, 33, 100, 36, 36}, Sizes{1, 5, 3, 20, 108}}) {
    const RecurrenceCase c(Cell::kAugruAuthors, Attention::kDot, sizes, rng);
    OneDnnAugru theirs(c);
    theirs.run();
    HeapHost host;
    std::vector<float> ours(sizes.candidates * sizes.hidden);
    forward(c.call(Precision::kFloat32, host), ours.data(), host);
    const double error = largest_error(ours, theirs.last_states());
    std::printf("%s: %.1e from oneDNN\n", sizes.text().c_str(), error);
    ++(error < 1e-5 ? passed : failed);
  }
  std::printf("onednn: %d passed, %d failed\n", passed, failed);
  return failed != 0;
}
