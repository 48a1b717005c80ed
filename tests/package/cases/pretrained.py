"""Real weights under the launcher, against PyTorch's CPU."""

import shutil
import subprocess
import sys
import wave

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image, ImageDraw

OURS = torch.device("cuda", 0)
SENTENCE = "The quick brown fox jumps over the lazy dog."


def downloaded(name):
    """Not through a quick start's own call, whose failure could be ours."""
    try:
        huggingface_hub.hf_hub_download(name, "model.safetensors")
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    return name


def pipelines(task, name, **placement):
    ours = transformers.pipeline(task, downloaded(name), **placement)
    assert ours.model.device == OURS
    return ours, transformers.pipeline(task, name, device="cpu")


def drawing():
    image = Image.new("RGB", (300, 300), "skyblue")
    pen = ImageDraw.Draw(image)
    pen.ellipse((70, 30, 230, 200), "red")
    pen.line((150, 200, 140, 295), "black", 3)
    return image


def test_sentence_embeddings():
    ours, theirs = pipelines("feature-extraction", "sentence-transformers/all-MiniLM-L6-v2")
    texts = [SENTENCE, "Où est la gare ?"]
    found, expected = (each(texts, batch_size=2, return_tensors=True) for each in (ours, theirs))
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)


@torch.no_grad()
def test_resnet18():
    model = timm.create_model(f"hf_hub:{downloaded('timm/resnet18.a1_in1k')}", pretrained=True)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    batch = prepare(drawing())[None]
    expected = model.eval()(batch).topk(5).indices
    assert model.cuda()(batch.cuda()).topk(5).indices.tolist() == expected.tolist()


@pytest.mark.slow
def test_vit():
    both = pipelines("image-classification", "google/vit-base-patch16-224", device=0)
    found, expected = ([guess["label"] for guess in each(drawing(), top_k=5)] for each in both)
    assert found == expected


@pytest.mark.slow
def test_gpt2():
    both = pipelines("text-generation", "openai-community/gpt2")
    found, expected = (each(SENTENCE, do_sample=False, max_new_tokens=40) for each in both)
    assert found == expected


@pytest.mark.slow
def test_t5():
    name = downloaded("google-t5/t5-small")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    prompt = tokenizer(f"translate English to German: {SENTENCE}", return_tensors="pt")

    def translate(device_map):
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, device_map=device_map)
        tokens = model.generate(**prompt.to(model.device), max_new_tokens=40)
        return model.device, tokenizer.decode(tokens[0], skip_special_tokens=True)

    assert translate("auto") == (OURS, translate("cpu")[1])


def spoken(sentence, file):
    """Return 16,000 samples a second."""
    if sys.platform == "darwin":
        subprocess.run(["say", "--data-format=LEI16@22050", "-o", file, sentence], check=True)
    elif shutil.which("espeak-ng"):
        subprocess.run(["espeak-ng", "-s", "130", "-w", file, sentence], check=True)
    else:
        pytest.skip("espeak-ng is not installed")
    with wave.open(str(file)) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), np.int16) / 2**15
        moments = np.arange(0, len(samples), sound.getframerate() / 16000)
    return np.interp(moments, np.arange(len(samples)), samples).astype(np.float32)


@pytest.mark.slow
def test_whisper(tmp_path):
    speech = spoken("Hello, this is a test of the computer.", tmp_path / "speech.wav")
    both = pipelines("automatic-speech-recognition", "openai/whisper-tiny", device=0)
    found, expected = (each(speech)["text"] for each in both)
    assert found == expected
    assert "test" in found
