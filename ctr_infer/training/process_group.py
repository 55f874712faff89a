"""The processes that torchrun starts for one run. Outside `joined`, the group has one process."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed, nn

from ctr_infer.errors import InputError

# One process may prepare a log for hours while the others wait. A dead one is noticed at once.
PATIENCE = timedelta(days=1)

_rank, _size = 0, 1


@contextmanager
def joined() -> Iterator[None]:
    """Joins the others, if torchrun started any. Only the first to fail gets its error."""
    global _rank, _size
    if not distributed.is_torchelastic_launched() or os.environ["WORLD_SIZE"] == "1":
        yield
        return
    has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()
    backend = "cpu:gloo,cuda:nccl" if has_nccl else "gloo"
    store, _rank, _size = next(distributed.rendezvous("env://", timeout=PATIENCE))
    # After a restart, torchrun's store still has the addresses of the processes that died.
    store = distributed.PrefixStore(os.environ["TORCHELASTIC_RESTART_COUNT"], store)
    distributed.init_process_group(
        backend, timeout=PATIENCE, world_size=_size, rank=_rank, store=store
    )
    try:
        yield
        gather(None)  # so that nobody succeeds unless rank zero does
        distributed.destroy_process_group()
    except (InputError, OSError, RuntimeError) as error:
        if not _fails_first(store):
            time.sleep(1)  # torchrun stops the first, too, as soon as one has ended
            raise SystemExit(1) from error
        if isinstance(error, distributed.DistNetworkError) or "gloo/transport" in str(error):
            raise ConnectionError("another process of this run has ended") from error
        raise
    finally:
        _rank, _size = 0, 1


def rank() -> int:
    return _rank


def local_rank() -> int:
    """Among the processes on this machine."""
    return int(os.environ["LOCAL_RANK"])


def size() -> int:
    return _size


def is_rank_zero() -> bool:
    """One process writes the run and speaks to the user."""
    return _rank == 0


def local_rank_zero_first[T](work: Callable[[], T]) -> T:
    """One process on each machine does the work first, so that the rest find it in the cache."""
    leads = _size == 1 or local_rank() == 0
    if not leads:
        gather(None)
    result = work()
    if leads:
        gather(None)
    return result


def of_local_rank_zero[T](value: T) -> T:
    """The value of the first member on this machine."""
    return gather(value)[_rank - local_rank()] if _size > 1 else value


def share[T](items: Sequence[T]) -> Sequence[T]:
    return items[_rank::_size]


def gather[T](value: T) -> list[T]:
    """Every process's value, rank zero's first."""
    values = [value] * _size
    if _size > 1:
        distributed.all_gather_object(values, value)
    return values


def from_rank_zero[T](value: T) -> T:
    return gather(value)[0]


def concatenate(part: Tensor, lengths: Sequence[int]) -> Tensor:
    """Every process's part, given how long each is."""
    padded = torch.cat([part, part.new_empty(max(lengths) - len(part), *part.shape[1:])])
    parts = [torch.empty_like(padded) for _ in lengths]
    distributed.all_gather(parts, padded)
    return torch.cat([each[:length] for each, length in zip(parts, lengths, strict=True)])


def broadcast_from_rank_zero(tensors: Iterable[Tensor]) -> None:
    """Overwrites the other processes' tensors with rank zero's."""
    if _size > 1:
        for each in tensors:
            distributed.broadcast(each.detach().view(-1).view(torch.uint8), 0)  # gloo lacks int16


def averaging_gradients[T](
    loss: Callable[..., T], parameters: Sequence[Tensor]
) -> Callable[..., T]:
    """`loss`, whose backward pass leaves in `parameters` the mean of the processes' gradients."""
    if _size == 1:
        return loss
    # A batch may leave a layer unused, as one without histories does. DDP warns if it looks for
    # such parameters and finds none, so there is always one.
    module: Any = nn.Module()
    module.shared = nn.ParameterList([*parameters, parameters[0].new_zeros(1)])
    module.forward = loss
    return nn.parallel.DistributedDataParallel(
        module,
        init_sync=False,
        find_unused_parameters=True,
        gradient_as_bucket_view=True,
        bucket_cap_mb=25,  # the default, but without a small first bucket to wait for
    )


def _fails_first(store: distributed.Store) -> bool:
    try:
        return store.add("failures", 1) == 1
    except distributed.DistError:  # the machine that held the store is the one that has gone
        return True
