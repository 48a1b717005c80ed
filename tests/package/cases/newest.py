"""Libraries that only the environment of the newest releases has, under the launcher."""

import comfy_aimdo.control
import comfy_kitchen
import datasets
import peft
import torch
import transformers
import trl
from pretrained import downloaded
from whisper.timing import dtw, median_filter

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


def test_a_chat():
    def answer(**placement):
        chat = transformers.pipeline(
            "text-generation", downloaded(CHAT), dtype="float32", **placement
        )
        (reply,) = chat(QUESTION, do_sample=False, max_new_tokens=12)
        return str(chat.model.device), reply["generated_text"][-1]["content"]

    device, text = answer(device_map="auto")
    assert (device, text) == ("cuda:0", answer(device="cpu")[1])
    assert "Paris" in text


def fine_tune(folder, **options):
    """Return the trainer, and the loss of each step."""
    reply = {"role": "assistant", "content": "Ask a map."}
    data = datasets.Dataset.from_list([{"prompt": QUESTION, "completion": [reply]}])
    settings = trl.SFTConfig(
        str(folder), max_steps=3, learning_rate=2e-3, logging_steps=1, report_to=[],
        save_strategy="no", disable_tqdm=True, **options,
    )  # fmt: skip
    model = transformers.AutoModelForCausalLM.from_pretrained(downloaded(CHAT), dtype="float32")
    torch.manual_seed(0)
    model = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM"))
    trainer = trl.SFTTrainer(model, settings, train_dataset=data)
    trainer.train()
    return trainer, [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def test_fine_tuning(tmp_path):
    trainer, narrow = fine_tune(tmp_path)  # bfloat16, with activation checkpointing
    assert str(trainer.model.device) == "cuda:0"
    trainer.save_model()
    reloaded = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path, device_map="auto")
    torch.testing.assert_close(*map(peft.get_peft_model_state_dict, (reloaded, trainer.model)))

    accelerate_state = type(trainer.accelerator.state)
    accelerate_state._reset_state(True)
    wide = fine_tune(tmp_path, bf16=False)[1]
    accelerate_state._reset_state(True)
    trainer, expected = fine_tune(tmp_path, bf16=False, use_cpu=True)
    accelerate_state._reset_state(True)
    assert trainer.model.device.type == "cpu"
    assert expected[-1] < expected[0]
    torch.testing.assert_close(wide, expected, rtol=1e-3, atol=0)
    torch.testing.assert_close(narrow, expected, rtol=0.05, atol=0)


def test_comfyuis_binaries_for_cuda_are_not_used():
    assert not comfy_aimdo.control.init_devices([0])
    assert comfy_kitchen.list_backends()["cuda"]["disabled"]
    x, rotations = torch.randn(1, 2, 4, 8), torch.randn(1, 1, 4, 4, 2, 2)
    found = comfy_kitchen.apply_rope1(x.cuda(), rotations.cuda())
    torch.testing.assert_close(found.cpu(), comfy_kitchen.apply_rope1(x, rotations))


def test_whispers_word_timing_does_without_triton():
    x = torch.rand(4, 20)
    torch.testing.assert_close(median_filter(x.cuda(), 7).cpu(), median_filter(x, 7))
    assert (dtw(x.cuda()) == dtw(x)).all()
