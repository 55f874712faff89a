"""torch-rechub's YouTube DNN and DSSM, at our width, on our rows and judged by our evaluation."""

import copy

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.models.matching import DSSM, YoutubeDNN

from ctr_infer.data import Dataset, NextItems, Rows
from ctr_infer.evaluation.lists import ask, ranks_of
from ctr_infer.evaluation.metrics import Metrics
from ctr_infer.evaluation.queries import Queries
from ctr_infer.schema import FIRST_ID, Role
from ctr_infer.training.objectives.catalogue import best_unseen

WIDTH, BATCH, EPOCHS, PATIENCE = 64, 1024, 20, 2
LAYERS = {"dims": [256, 128, WIDTH], "activation": "prelu"}
# Its examples fix 3 negatives for each row before training. Here they are fresh at every step.
NEGATIVES = {"youtube-dnn": 100, "dssm": 8}


class Peer:
    def __init__(self, name: str, dataset: Dataset, temperature: float) -> None:
        self.name, self.item = name, dataset.schema.item
        self.catalogue = {
            k: torch.as_tensor(v) for k, v in dataset.encoding.catalogue.columns.items()
        }
        self.known = len(dataset.encoding.item_vocabulary)
        columns = dataset.schema.with_role(Role.ITEM)
        if name == "youtube-dnn":  # its item side is one table
            columns = [column for column in columns if column.name == self.item]
        items = [SparseFeature(c.name, c.size, WIDTH, padding_idx=0) for c in columns]
        past = [
            SequenceFeature(f"history.{c.name}", c.size, WIDTH, "mean", c.name, padding_idx=0)
            for c in columns
        ]
        self.model = (
            YoutubeDNN(past, items, [], LAYERS)
            if name == "youtube-dnn"
            else DSSM(past, items, LAYERS, LAYERS)
        )
        self.temperature = temperature

    def users(self, inputs: dict[str, np.ndarray]) -> Tensor:
        self.model.mode = "user"
        return self.model({name: torch.as_tensor(each) for name, each in inputs.items()})

    def items(self, rows: Tensor) -> Tensor:
        self.model.mode = "item"
        return self.model({name: column[rows] for name, column in self.catalogue.items()})

    def loss(self, rows: Rows) -> Tensor:
        """A softmax over cosines for YouTube DNN, and a logistic loss on them for DSSM."""
        drawn = torch.randint(FIRST_ID, self.known, (len(rows.items), NEGATIVES[self.name]))
        distinct, places = torch.cat([torch.as_tensor(rows.items), drawn], 1).unique(
            return_inverse=True
        )
        vectors = functional.embedding(places, self.items(distinct))
        logits = (vectors @ self.users(rows.inputs).unsqueeze(2)).squeeze(2) / self.temperature
        if self.name == "youtube-dnn":
            return -logits.log_softmax(1)[:, 0].mean()
        labels = (torch.arange(logits.shape[1]) == 0).float().expand_as(logits)
        return functional.binary_cross_entropy_with_logits(logits, labels)

    @torch.no_grad()
    def metrics(self, split: NextItems) -> Metrics:
        self.model.eval()
        items, chosen = self.items(torch.arange(FIRST_ID, self.known)), np.arange(len(split))

        def lister(queries: Queries) -> np.ndarray:
            users = self.users(queries.inputs(split.schema.inputs()))
            return best_unseen(users, items, queries.pasts)

        lists = ask({self.name: lister}, split.samples, chosen, at_once=256)
        return ranks_of(lists, split.samples, chosen, len(items))[self.name].metrics()


def at_best_epoch(name: str, dataset: Dataset, temperature: float) -> dict[str, Metrics]:
    torch.manual_seed(0)
    peer, (train, valid, test) = Peer(name, dataset, temperature), dataset.next_items()
    optimiser = torch.optim.Adam(peer.model.parameters(), 1e-3, weight_decay=1e-6, fused=True)
    epochs: list[Metrics] = []
    for epoch in range(EPOCHS):
        peer.model.train()
        for rows in train.batches(BATCH, epoch):
            optimiser.zero_grad()
            peer.loss(rows).backward()
            optimiser.step()
        epochs.append(peer.metrics(valid))
        best = int(np.argmax([each["ndcg@50"] for each in epochs]))
        if best == epoch:
            weights = copy.deepcopy(peer.model.state_dict())
        if epoch - best >= PATIENCE:
            break
    peer.model.load_state_dict(weights)
    return {"valid": epochs[best], "test": peer.metrics(test)}
