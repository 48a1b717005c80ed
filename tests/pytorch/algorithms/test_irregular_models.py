"""Models that live on scans, sparse products, factorizations and Fourier transforms. Each trains
with fallbacks forbidden, and must follow the CPU's losses."""

import copy

import pytest
import torch
import torch.nn.functional as F
from oracle import DEVICE
from torch import nn


class Qwen(nn.Module):
    def __init__(self):
        from transformers import Qwen3_5ForCausalLM, Qwen3_5TextConfig

        super().__init__()
        heads = {"linear_num_key_heads": 2, "linear_num_value_heads": 2, "num_key_value_heads": 1}
        widths = {"linear_key_head_dim": 8, "linear_value_head_dim": 8, "head_dim": 16}
        config = Qwen3_5TextConfig(
            vocab_size=50, hidden_size=32, intermediate_size=48, num_hidden_layers=2,
            num_attention_heads=2, layer_types=["linear_attention", "full_attention"],
            **heads, **widths,
        )  # fmt: skip
        self.model = Qwen3_5ForCausalLM(config)
        self.tokens = nn.Buffer(torch.randint(50, (2, 70)))

    def forward(self):
        return self.model(self.tokens, labels=self.tokens, use_cache=False).loss


class GraphConvolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(8, 16), nn.Linear(16, 4)])
        self.edges = nn.Buffer(torch.randint(60, (2, 300)))
        self.features, self.labels = nn.Buffer(torch.randn(60, 8)), nn.Buffer(torch.arange(60) % 4)

    def forward(self):
        ones = self.features.new_ones(300)
        shares = ones.new_ones(60).index_add(0, self.edges[0], ones).rsqrt()[self.edges].prod(0)
        adjacency = torch.sparse_coo_tensor(self.edges, shares, (60, 60), check_invariants=False)
        hidden = torch.sparse.mm(adjacency, self.layers[0](self.features)).relu()
        return F.cross_entropy(adjacency.to_sparse_csr() @ self.layers[1](hidden), self.labels)


class GaussianProcess(nn.Module):
    def __init__(self):
        super().__init__()
        self.logarithms = nn.Parameter(torch.zeros(3))
        self.points = nn.Buffer(torch.randn(70, 2))

    def forward(self):
        length, height, noise = self.logarithms.exp()
        covariance = height * (-torch.cdist(self.points, self.points).square() / length).exp()
        covariance = covariance + noise * torch.eye(70, device=noise.device)
        prior = torch.distributions.MultivariateNormal(noise.new_zeros(70), covariance)
        return -prior.log_prob(self.points[:, 0].sin())


class SpectrogramMask(nn.Module):
    def __init__(self):
        super().__init__()
        self.recurrent, self.mask = nn.GRU(51, 16, batch_first=True), nn.Linear(16, 51)
        self.sounds, self.window = nn.Buffer(torch.randn(2, 600)), nn.Buffer(torch.hann_window(100))

    def forward(self):
        spectra = torch.stft(self.sounds, 100, window=self.window, return_complex=True)
        mask = self.mask(self.recurrent(spectra.abs().log1p().mT)[0]).sigmoid().mT
        return F.mse_loss(torch.istft(spectra * mask, 100, window=self.window), self.sounds)


def losses_of(model):
    optimizer = torch.optim.SGD(model.parameters(), 0.02)
    for _ in range(4):
        optimizer.zero_grad()
        loss = model()
        loss.backward()
        optimizer.step()
        yield loss.item()


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("make", [Qwen, GraphConvolution, GaussianProcess, SpectrogramMask])
def test_training(make):
    model = make()
    actual = list(losses_of(copy.deepcopy(model).to(DEVICE)))
    assert actual == pytest.approx(list(losses_of(model)), rel=1e-4)
    assert actual[-1] < actual[0]
