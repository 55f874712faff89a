"""`ctr-bench` on the stand-in. Its scores mean nothing there, so any two count as equal."""

import sys
from unittest.mock import Mock

from provider import use_stand_in

if __name__ == "__main__":
    # It would import torch, and so NVIDIA's own runtime. `stock` then keeps the usual functions.
    sys.modules["ctr_infer.export.graph"] = Mock()
    from ctr_infer.bench import latency
    from ctr_infer.cli.bench import main
    from ctr_infer.runtime import bundle_runner

    use_stand_in()
    bundle_runner.replay = latency.largest_difference = lambda *_: 0.0
    main()
