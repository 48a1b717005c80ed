"""Other libraries' own ways to a GPU, under the launcher, with tiny random models."""

import accelerate
import lightning
import pytest
import safetensors.torch
import torch
import transformers
from torch import nn

OURS = torch.device("cuda", 0)


def devices_of(model):
    return {parameter.device for parameter in model.parameters()}


def tiny_gpt2(**changes):
    torch.manual_seed(0)
    sizes = {"vocab_size": 64, "n_positions": 32, "n_embd": 16, "n_layer": 2, "n_head": 2}
    config = transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, **changes)
    return transformers.GPT2LMHeadModel(config)


@pytest.fixture(scope="module")
def saved_gpt2(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt2")
    tiny_gpt2(initializer_range=0.5).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("device", ["cuda", "cuda:0", 0, "mps", "anygpu", OURS])
def test_safetensors(device, tmp_path):
    safetensors.torch.save_file({"x": torch.arange(4.0, device="cuda")}, tmp_path / "file")
    loaded = [safetensors.torch.load_file(tmp_path / "file", device)["x"]]
    with safetensors.safe_open(tmp_path / "file", "pt", device=device) as file:
        assert isinstance(file, safetensors.safe_open)
        loaded += [file.get_tensor("x"), file.get_slice("x")[:4]]
    assert [(x.device, x.tolist()) for x in loaded] == [(OURS, [0, 1, 2, 3])] * 3


@pytest.mark.parametrize("device_map", ["auto", "cuda", "mps", 0, {"": "cuda:0"}, OURS])
def test_a_device_map(saved_gpt2, device_map):
    model = transformers.AutoModelForCausalLM.from_pretrained(saved_gpt2, device_map=device_map)
    assert devices_of(model) == {OURS}
    assert model.lm_head.weight is model.transformer.wte.weight


@pytest.mark.parametrize("options", [{}, {"num_beams": 3}, {"do_sample": True, "top_k": 1}])
def test_generate(saved_gpt2, options):
    model = transformers.AutoModelForCausalLM.from_pretrained(saved_gpt2)
    prompt = torch.tensor([[5, 9, 2]])
    expected = model.generate(prompt, max_new_tokens=12, **options)
    assert (
        model.cuda().generate(prompt.cuda(), max_new_tokens=12, **options).tolist()
        == expected.tolist()
    )


def test_sampling_repeats_for_a_seed(saved_gpt2):
    model = transformers.AutoModelForCausalLM.from_pretrained(saved_gpt2).cuda()

    def sample(seed):
        transformers.set_seed(seed)
        prompt = torch.tensor([[5]], device="cuda")
        return model.generate(
            prompt, min_new_tokens=12, max_new_tokens=12, do_sample=True, top_p=0.95
        ).tolist()

    assert sample(1) == sample(1) != sample(2)


@pytest.mark.parametrize("precision", [{}, {"fp16": True}, {"bf16": True}], ids=str)
def test_a_resumed_trainer_ends_as_an_unbroken_one(precision, tmp_path):
    tokens = torch.randint(64, (16, 8), generator=torch.Generator().manual_seed(0))
    dtypes = set()

    def weights_after_training(checkpoint):
        accelerate.state.AcceleratorState._reset_state(True)
        model = tiny_gpt2()  # with dropout
        model.lm_head.register_forward_hook(lambda _, __, output: dtypes.add(output.dtype))
        options = transformers.TrainingArguments(
            tmp_path, max_steps=6, save_steps=3, per_device_train_batch_size=4,
            learning_rate=0.01, report_to=[], disable_tqdm=True, **precision,
        )  # fmt: skip
        data = [{"input_ids": row, "labels": row} for row in tokens]
        transformers.Trainer(model, options, train_dataset=data).train(checkpoint)
        assert devices_of(model) == {OURS}
        return model.cpu().state_dict()

    unbroken = weights_after_training(None)
    resumed = weights_after_training(str(tmp_path / "checkpoint-3"))
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
    assert not torch.equal(unbroken["lm_head.weight"], tiny_gpt2().lm_head.weight)
    narrow = torch.float16 if "fp16" in precision else torch.bfloat16
    assert dtypes == {narrow if precision else torch.float32}


def test_accelerate(tmp_path):
    accelerate.state.AcceleratorState._reset_state(True)
    accelerator, model = accelerate.Accelerator(mixed_precision="fp16"), nn.Linear(2, 1)
    loader = torch.utils.data.DataLoader(torch.full((8, 2), 0.01), 4)
    model, optimizer, loader = accelerator.prepare(
        model, torch.optim.SGD(model.parameters(), 1), loader
    )
    before = model.bias.item()
    for batch in loader:
        optimizer.zero_grad()
        accelerator.backward(model(batch).mean() / 4)
        optimizer.step()
    assert (batch.device, model.bias.item()) == (OURS, pytest.approx(before - 0.5, abs=1e-3))
    accelerator.save_state(tmp_path)
    accelerator.load_state(tmp_path)
    accelerate.state.AcceleratorState._reset_state(True)


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = nn.Linear(2, 1), set()

    def training_step(self, batch):
        output = self.layer(batch)
        self.seen.add((output.device, output.dtype))
        loss = output.float().square().mean()
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.2)


@pytest.mark.parametrize(
    ("options", "dtype"),
    [
        ({}, torch.float32),
        ({"accelerator": "gpu", "devices": 1, "precision": "16-mixed"}, torch.float16),
        ({"accelerator": "cuda", "precision": "bf16-mixed"}, torch.bfloat16),
    ],
)
def test_lightning(options, dtype, tmp_path):
    model = Regression()
    trainer = lightning.Trainer(max_epochs=2, default_root_dir=tmp_path, logger=False, **options)
    trainer.fit(model, torch.utils.data.DataLoader(torch.ones(64, 2), 4))
    assert model.seen == {(OURS, dtype)}
    assert trainer.callback_metrics["loss"] < 1e-3
    reloaded = Regression.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    assert devices_of(reloaded) == {OURS}
