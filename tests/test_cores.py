import os

import torch

from ctr_infer.training.device import repeatable


def test_default_threads_follow_the_affinity():
    allowed, threads = os.sched_getaffinity(0), torch.get_num_threads()
    os.sched_setaffinity(0, {min(allowed)})
    torch.set_num_threads(4)
    try:
        with repeatable(0, None, torch.device("cpu")):
            assert torch.get_num_threads() == 1
    finally:
        os.sched_setaffinity(0, allowed)
        torch.set_num_threads(threads)
