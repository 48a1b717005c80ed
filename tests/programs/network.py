"""One small network, in the library and in PyTorch, for tests of training and saving."""

import torch
from library import MEAN
from tensors import download, take, upload
from torch import nn


class Network:
    def __init__(self, ag, device, hidden=12):
        self.ag, self.device = ag, device
        self.reference = nn.ModuleDict(
            {
                "words": nn.Embedding(9, hidden),
                "norm": nn.LayerNorm(hidden),
                "out": nn.Linear(hidden, 9),
            }
        )
        self.model = ag.model_create(device)
        self.layers = [
            ag.embedding_layer(self.model, "words", 9, hidden),
            ag.layer_norm_layer(self.model, "norm", hidden, 1e-5),
            ag.linear_layer(self.model, "out", hidden, 9),
        ]
        with ag.scope():
            ag.no_grad()
            for name, value in self.reference.named_parameters():
                ag.copy_(ag.model_find(self.model, name), upload(ag, device, value))

    def parameters(self):
        ag, positions = self.ag, range(self.ag.model_parameter_count(self.model))
        return {
            ag.model_parameter_name(self.model, i): download(ag, ag.model_parameter(self.model, i))
            for i in positions
        }

    def loss(self, tokens, dropout=0):
        ag = self.ag
        x = answers = upload(ag, self.device, tokens)
        for layer in self.layers:
            x = ag.dropout(ag.forward(layer, x), dropout, True)
        return ag.cross_entropy(x, answers, MEAN)

    def reference_loss(self, tokens):
        return nn.functional.cross_entropy(nn.Sequential(*self.reference.values())(tokens), tokens)

    def train(self, optimizer, steps):
        """With random numbers and a loss scale, so that all of a run's state counts."""
        ag, losses = self.ag, []
        for _ in range(steps):
            with ag.scope():
                ag.zero_grad(optimizer)
                loss = ag.keep(self.loss(torch.arange(9), dropout=0.2))
                ag.backward(ag.scale_loss(optimizer, loss))
                ag.step(optimizer)
            losses.append(take(ag, loss).item())
        return losses
