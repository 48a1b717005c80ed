"""The gpt2 program against transformers.

Quick tests use a tiny random network with the real tokenizer, and slow ones the real models.
"""

import functools
import json
import os
import re
import shutil
import signal
import subprocess

import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from programs import GPT2, GPU, ROOT, assert_one_line_error, run
from safetensors.torch import load_file, save_file

TOKENIZER_FILES = ["tokenizer.json", "vocab.json", "merges.txt"]
REAL_MODELS = ["openai-community/gpt2", "distilbert/distilgpt2"]
PROMPT = "Café owners in 東京 say that"
TEXT = (
    "Hello, world! It's 1,024 o'clock; they'RE sure we've   done  it'll.\n\n\n"
    "naïve façade, Ærøskøbing, nai\u0308ve, Привет, γειά, مرحبا, שלום, हिन्दी, ไทย\n"
    "東京は晴れです。 你好，世界！ 안녕하세요 ②³½ ٣\n"  # noqa: RUF001
    "🙂👍🏽 👨\u200d👩\u200d👧 🇫🇷❤️ \U0001fae8\n"
    "     five,\t\ttabs \n  \u00a0\u2003\u3000x\u180e \x85\x0b\x0c\x1c \u200b y"
    f"<|endoftext|> <|endoftext <|endoftext|>\n{'=' * 300}{'a' * 999} end   "
)


def gpt2(*arguments, route="cpu"):
    timeout = 300 if route == "cpu" else 1800  # a software GPU takes seconds for each real token
    return run([GPT2, *map(str, arguments)], os.environ | {"ANYGPU_DEVICE": route}, timeout)


def output_of(*arguments, **options):
    result = gpt2(*arguments, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@functools.cache
def downloaded(name, *files):
    try:
        return snapshot_download(name, allow_patterns=["config.json", *TOKENIZER_FILES, *files])
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(downloaded(REAL_MODELS[0]))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, tokenizer):
    """As transformers saves it, in shards. Large weights make each word depend on the rest."""
    folder = tmp_path_factory.mktemp("tiny")
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        n_embd=16, n_head=2, n_layer=2, n_positions=160, initializer_range=0.5
    )
    transformers.GPT2LMHeadModel(config).save_pretrained(folder, max_shard_size="1MB")
    tokenizer.save_pretrained(folder)
    assert (folder / "model.safetensors.index.json").exists()
    return folder


@pytest.fixture(
    params=[None, *(pytest.param(name, marks=pytest.mark.slow) for name in REAL_MODELS)]
)
def model(request):
    if request.param:
        return downloaded(request.param, "model.safetensors")
    return request.getfixturevalue("tiny")


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text").write_text(TEXT + (ROOT / "LICENSE").read_text())
    return tmp_path / "text"


# ---- Tokens


def tokens_of(folder, path):
    return [int(word) for word in output_of("--model", folder, "--tokenize", path).split()]


@pytest.mark.parametrize("files", [TOKENIZER_FILES[:1], TOKENIZER_FILES[1:]], ids=["one", "two"])
def test_tokens_equal_transformers(tokenizer, tmp_path, files):
    """As published, and as an editor on Windows would save them."""
    generator = torch.Generator().manual_seed(0)
    shuffled = "".join(TEXT[i] for i in torch.randint(300, (20000,), generator=generator))
    whole = TEXT + shuffled + (ROOT / "README.md").read_text()
    (tmp_path / "text").write_text(whole)
    for encoding, newline in [("utf-8", "\n"), ("utf-8-sig", "\r\n")]:
        for name in ["config.json", *files]:
            content = ROOT.joinpath(downloaded(REAL_MODELS[0]), name).read_text()
            (tmp_path / name).write_text(content, encoding, newline=newline)
        assert tokens_of(tmp_path, tmp_path / "text") == tokenizer.encode(whole)


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8-sig", "\r\n"), ("utf-8", "\r"), ("utf-16", "\r\n"), ("utf-32", "\n")],
)
def test_a_text_is_the_same_however_it_was_saved(tiny, tokenizer, tmp_path, encoding, newline):
    (tmp_path / "text").write_text(TEXT, encoding, newline=newline)
    assert tokens_of(tiny, tmp_path / "text") == tokenizer.encode(TEXT)


def test_a_text_in_a_legacy_encoding_is_refused(tiny, tmp_path):
    (tmp_path / "text").write_text("one\ncafé au lait", "latin-1")
    assert_one_line_error(gpt2("--model", tiny, "--tokenize", tmp_path / "text"), "line 2", "UTF-8")


# ---- Generating


def reference(folder):
    return transformers.GPT2LMHeadModel.from_pretrained(folder, dtype=torch.float32)


def greedy_text(folder, tokenizer, prompt, count):
    tokens = torch.tensor([tokenizer.encode(prompt)])
    whole = reference(folder).generate(tokens, max_new_tokens=count, do_sample=False)[0]
    assert len(whole) == tokens.numel() + count
    return tokenizer.decode(whole) + "\n"


@pytest.mark.parametrize("route", ["cpu", pytest.param(GPU, marks=pytest.mark.slow)])
def test_greedy_text_equals_transformers(model, tokenizer, route):
    expected = greedy_text(model, tokenizer, PROMPT, 64)
    assert output_of("--model", model, "--prompt", PROMPT, route=route) == expected


def rounded_to_int8(groups):
    step = groups.abs().amax(1, keepdim=True) / 127
    return (groups / step).round() * step


def rounded_to_int4(groups):
    least, most = groups.aminmax(dim=1, keepdim=True)
    step = (most - least) / 15
    return ((groups - least) / step).round() * step + least


@pytest.mark.parametrize(
    ("name", "rounded"), [("int8", rounded_to_int8), ("int4", rounded_to_int4)]
)
def test_quantized_text_is_that_of_the_rounded_weights(tiny, tokenizer, tmp_path, name, rounded):
    network = reference(tiny)
    for weight in network.transformer.h.parameters():
        if weight.dim() == 2:
            weight.data = rounded(weight.data.T.reshape(-1, 32)).view(weight.T.shape).T.contiguous()
    network.save_pretrained(tmp_path)
    expected = greedy_text(tmp_path, tokenizer, PROMPT, 64)
    assert output_of("--model", tiny, "--prompt", PROMPT, "--quantize", name) == expected


@pytest.mark.parametrize(
    ("setting", "prompt"),
    [({"num_attention_heads": 4}, PROMPT), ({"bos_token_id": 11}, "")],
    ids=["general name", "start"],
)
def test_a_config_means_what_it_does_to_transformers(tiny, tokenizer, tmp_path, setting, prompt):
    folder = shutil.copytree(tiny, tmp_path / "model")
    (folder / "generation_config.json").unlink()
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | setting))
    given = torch.tensor([tokenizer.encode(prompt)]) if prompt else None
    whole = reference(folder).generate(given, max_new_tokens=8, do_sample=False)[0]
    expected = prompt + tokenizer.decode(whole[-8:]) + "\n"
    flags = ["--prompt", prompt, "--tokens", 8]
    assert output_of("--model", folder, *flags) == expected != output_of("--model", tiny, *flags)


def test_sampling_follows_its_seed_and_its_limits(tiny):
    def sample(*flags):
        return output_of("--model", tiny, "--prompt", PROMPT, "--tokens", 12, *flags)

    greedy, warm = sample(), sample("--temperature", 1)
    assert len({greedy, warm, sample("--temperature", 1, "--seed", 2)}) == 3
    assert warm == sample("--temperature", 1, "--seed", 1)
    assert greedy == sample("--top-k", 1) == sample("--temperature", 1e-30)


def test_top_k_draws_each_of_the_likeliest_and_no_other(tiny, tokenizer):
    scores = reference(tiny)(torch.tensor([tokenizer.encode("a")])).logits[0, -1]
    allowed = {f"a{tokenizer.decode(token)}\n" for token in scores.topk(2).indices}
    flags = ["--model", tiny, "--prompt", "a", "--tokens", 1, "--top-k", 2, "--temperature", 100]
    assert {output_of(*flags, "--seed", seed) for seed in range(10)} == allowed


# ---- Fine-tuning


def losses_in(output):
    return [float(loss) for loss in re.findall(r"^step \d+/\d+  loss (\S+)", output, re.M)]


def loss_of(network, rows):
    """Unlike transformers' own, it stays in the network's dtype."""
    return torch.nn.functional.cross_entropy(
        network(rows[:, :-1]).logits.flatten(0, 1), rows[:, 1:].flatten()
    )


def test_ten_steps_give_pytorchs_losses(model, tokenizer, text, tmp_path):
    batch, length, rate = 2, 24, 2e-4
    flags = ["--batch", batch, "--length", length, "--rate", rate, "--steps", 10, "--dropout", 0]
    output = output_of("--model", model, "--train", text, "--output", tmp_path / "tuned", *flags)

    # Steps magnify rounding: in float32, PyTorch's tenth loss for gpt2 is itself 3e-3 off.
    network = reference(model).double()
    groups = [
        {"params": [x for x in network.parameters() if x.dim() == rank], "weight_decay": decay}
        for rank, decay in [(2, 0.01), (1, 0)]
    ]
    optimizer = torch.optim.AdamW(groups, rate)
    windows = torch.tensor(tokenizer.encode(text.read_text())).unfold(0, length + 1, length)
    expected = []
    for rows in windows[: 10 * batch].split(batch):
        loss = loss_of(network, rows)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        expected.append(loss.item())
    assert losses_in(output) == pytest.approx(expected, abs=1e-3)

    # What it saved is a model for transformers, and has learnt what PyTorch's did.
    rows = windows[:batch]
    before, ours, theirs = (
        loss_of(net, rows).item()
        for net in (reference(model), reference(tmp_path / "tuned"), network)
    )
    assert ours == pytest.approx(theirs, abs=1e-3)
    assert ours < before - 0.01


@pytest.mark.parametrize(
    ("route", "dtype"),
    [
        ("cpu", "float32"),
        ("cpu", "float16"),
        *(pytest.param(route, "bfloat16", marks=pytest.mark.slow) for route in ["cpu", GPU]),
    ],
)
def test_an_interrupted_run_resumes_bit_for_bit(tiny, text, tmp_path, route, dtype):
    flags = ["--model", tiny, "--train", text, "--dtype", dtype, "--batch", 2, "--length", 32]
    flags += ["--steps", 30, "--warmup", 3, "--decay", "cosine", "--rate", 1e-3, "--output"]
    unbroken = output_of(*flags, tmp_path / "unbroken", route=route)

    command = [GPT2, *map(str, flags), tmp_path / "broken"]
    settings = os.environ | {"ANYGPU_DEVICE": route}
    with subprocess.Popen(command, env=settings, stdout=subprocess.PIPE, text=True) as process:
        start = process.stdout.readline() + process.stdout.readline()
        process.send_signal(signal.SIGINT)
        start += process.stdout.read()
    assert "add --resume" in start
    rest = output_of(*flags, tmp_path / "broken", "--resume", route=route)

    assert losses_in(start + rest) == losses_in(unbroken)
    for name in ["checkpoint.safetensors", "model.safetensors"]:
        assert (tmp_path / "broken" / name).read_bytes() == (
            tmp_path / "unbroken" / name
        ).read_bytes()


def test_training_writes_over_nothing(tiny, text, tmp_path):
    flags = ["--model", tiny, "--train", text, "--steps", 1, "--length", 8, "--output"]
    assert_one_line_error(gpt2(*flags, tiny), "holds a model already")
    assert_one_line_error(gpt2(*flags, tmp_path / "run", "--resume"), "no checkpoint")
    output_of(*flags, tmp_path / "run")
    assert_one_line_error(gpt2(*flags, tmp_path / "run"), "--resume")


@pytest.mark.parametrize(
    "name", ["config.json", "tokenizer.json", "added_tokens.json", "model.safetensors"]
)
@pytest.mark.parametrize("is_link", [False, True], ids=["file", "broken link"])
def test_a_users_file_in_the_output_is_named_and_kept(tiny, text, tmp_path, name, is_link):
    own = tmp_path / "out" / name
    own.parent.mkdir()
    own.symlink_to("elsewhere") if is_link else own.write_text("{}")
    assert_one_line_error(gpt2("--model", tiny, "--train", text, "--output", own.parent), name)
    assert list(own.parent.iterdir()) == [own]
    assert own.is_symlink() if is_link else own.read_text() == "{}"


def test_a_runs_own_files_are_no_obstacle(tiny, text, tmp_path):
    out = tmp_path / "out"
    flags = ["--model", tiny, "--train", text, "--length", 8, "--output", out, "--steps"]
    out.mkdir()
    shutil.copy(tiny / "config.json", out)  # as if it was killed while copying
    (out / "tokenizer.json.anygpu.1-0.partial").write_text("{")
    output_of(*flags, 1)
    assert (out / "tokenizer.json").read_bytes() == (tiny / "tokenizer.json").read_bytes()
    assert list(out.glob("*.partial")) == []
    output_of(*flags, 2, "--resume")

    save_file({"mine": torch.ones(1)}, out / "model.safetensors")
    assert_one_line_error(gpt2(*flags, 3, "--resume"), "model.safetensors")
    assert list(load_file(out / "model.safetensors")) == ["mine"]


# ---- Bad input


@pytest.mark.parametrize(
    ("setting", "causes"),
    [
        ({"model_type": "llama"}, ["model_type", "llama"]),
        ({"activation_function": "relu"}, ["activation_function", "relu"]),
        ({"is_causal": False}, ["is_causal"]),
        ({"sliding_window": 4}, ["sliding_window"]),
        ({"quantization_config": {}}, ["quantization_config"]),
        ({"n_head": 5}, ["n_head"]),
        ({"n_layer": 1}, ["h.1."]),
        ({"n_layer": 3}, ["h.2."]),
        ({"n_embd": 32}, ["wte.weight", "[50257, 16]", "[50257, 32]"]),
        ({"vocab_size": 100}, ["not one of the model's 100"]),
    ],
)
def test_a_config_that_does_not_fit_is_named(tiny, tmp_path, setting, causes):
    folder = shutil.copytree(tiny, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | setting))
    assert_one_line_error(gpt2("--model", folder, "--prompt", "a"), *causes)


def test_a_head_of_its_own_is_refused_and_a_copy_is_not(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "model")
    flags = ["--prompt", PROMPT, "--tokens", 4]
    weights = {name: x.clone() for name, x in reference(tiny).state_dict().items()}
    save_file(weights, folder / "model.safetensors")
    assert output_of("--model", folder, *flags) == output_of("--model", tiny, *flags)
    weights["lm_head.weight"][5, 5] += 1
    save_file(weights, folder / "model.safetensors")
    assert_one_line_error(gpt2("--model", folder, *flags), "lm_head.weight")


def test_bad_flags_are_named(tiny, tmp_path):
    assert_one_line_error(gpt2("--model", tmp_path, "--prompt", "a"), "config.json", "No such file")
    assert_one_line_error(gpt2("--model", tiny), "--prompt")
    assert_one_line_error(gpt2("--model", tiny, "--prompt", "a", "--tokens", 160), "context is 160")
    assert_one_line_error(gpt2("--model", tiny, "--prompt", "a", "--dtype", "int8"), "int8")
    assert_one_line_error(gpt2("--model", tiny, "--prompt", "a", "--quantize", "int3"), "int3")


def test_the_models_own_file_is_short():
    assert len((ROOT / "examples/gpt2/model.c").read_text().splitlines()) < 250
