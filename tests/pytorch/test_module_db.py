"""PyTorch's own table of modules: results, gradients and buffers, with no fallback."""

import copy

import pytest
import torch
from databases import assert_same, gradients_of, moved, on_host, sampled
from oracle import DEVICE
from torch.nn.utils.rnn import PackedSequence
from torch.testing._internal.common_modules import module_db
from torch.utils._pytree import tree_leaves

pytestmark = pytest.mark.filterwarnings("ignore")

CASES = [
    (f"{entry.formatted_name}-{'train' if training else 'eval'}", (entry, training), [])
    for entry in module_db
    for training in ([True, False] if entry.train_and_eval_differ else [True])
]


def without_dropout(module):
    for part in module.modules():
        if isinstance(part, torch.nn.Dropout):
            part.p = 0.0
        elif isinstance(getattr(part, "dropout", None), float):
            part.dropout = 0.0
    return module


def operands(sample, device):
    given = sample.forward_input
    arguments, options = moved((given.args, given.kwargs), device)
    if arguments and isinstance(arguments[0], PackedSequence):  # its sizes stay on the CPU
        arguments = (arguments[0]._replace(batch_sizes=given.args[0].batch_sizes), *arguments[1:])
    return arguments, options


def step(module, sample, device):
    module = copy.deepcopy(module).to(device, torch.float32)
    arguments, options = operands(sample, device)
    results = [x for x in tree_leaves(module(*arguments, **options)) if x is not None]
    gradients = gradients_of(results, (arguments, options, list(module.parameters())))
    return on_host([*results, *gradients, *module.buffers()])


@pytest.mark.parametrize(("entry", "training"), sampled("modules", CASES))
def test_module(entry, training):
    settings = {"device": "cpu", "dtype": torch.float32, "requires_grad": True}
    samples = entry.module_inputs_func(entry, **settings, training=training)
    assert samples
    for sample in samples:
        built = sample.constructor_input
        module = without_dropout(entry.module_cls(*built.args, **built.kwargs)).train(training)
        if isinstance(module, torch.nn.modules.lazy.LazyModuleMixin):  # so both get one weight
            module(*sample.forward_input.args)
        assert_same(step(module, sample, DEVICE), step(module, sample, "cpu"))
