"""Libraries that only the environment of the newest releases has, under the launcher."""

import functools

import bitsandbytes
import comfy_aimdo.control
import comfy_kitchen
import datasets
import gguf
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


def quantized_chat(bits, device):
    settings = transformers.BitsAndBytesConfig(
        **{f"load_in_{bits}bit": True}, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(
        downloaded(CHAT), dtype="float32", quantization_config=settings, device_map=device
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT)
    prompt = tokenizer.apply_chat_template(
        QUESTION, add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    return model, prompt.to(device)


def test_an_8_bit_chat():
    """One activation that rounds the other way can change a token, so the layers are compared."""

    def compare(name, _, inputs, output):
        expected = reference.get_submodule(name)(inputs[0].cpu())
        torch.testing.assert_close(output.cpu(), expected, rtol=1e-3, atol=1e-3)

    (model, prompt), (reference, _) = quantized_chat(8, "cuda"), quantized_chat(8, "cpu")
    for name, layer in model.named_modules():
        if isinstance(layer, bitsandbytes.nn.Linear8bitLt):
            layer.register_forward_hook(functools.partial(compare, name))
    answer = model.generate(**prompt, do_sample=False, max_new_tokens=8)[0, -8:]
    assert "Paris" in transformers.AutoTokenizer.from_pretrained(CHAT).decode(answer)


def test_a_4_bit_chat():
    def answer(device):
        model, prompt = quantized_chat(4, device)
        model.train()  # else the library repacks the weights in bfloat16 on some CPUs
        return model.generate(**prompt, do_sample=False, max_new_tokens=12).tolist()

    assert answer("cuda") == answer("cpu")


def test_quantized_fine_tuning():
    def losses(device):
        model, prompt = quantized_chat(4, device)
        model = peft.prepare_model_for_kbit_training(model)
        torch.manual_seed(0)
        model = peft.get_peft_model(model, peft.LoraConfig(task_type="CAUSAL_LM")).train()
        adapters = [weight for weight in model.parameters() if weight.requires_grad]
        optimizer = bitsandbytes.optim.PagedAdamW8bit(adapters, lr=2e-3)
        for _ in range(4):
            loss = model(**prompt, labels=prompt["input_ids"]).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            yield loss.item()

    expected = list(losses("cpu"))
    assert expected[-1] < expected[0] - 0.1
    torch.testing.assert_close(list(losses("cuda")), expected, rtol=5e-3, atol=0)


def write_qwen(path):
    """A small Qwen3.5, with one layer of linear attention and one of the usual kind."""
    writer = gguf.GGUFWriter(path, "qwen35")
    sizes = {
        "context_length": 99, "embedding_length": 64, "feed_forward_length": 128, "block_count": 2,
        "attention.head_count": 2, "attention.head_count_kv": 1, "attention.key_length": 32,
        "full_attention_interval": 2, "rope.dimension_count": 8, "ssm.conv_kernel": 4,
        "ssm.state_size": 32, "ssm.group_count": 2, "ssm.time_step_rank": 2, "ssm.inner_size": 64,
    }  # fmt: skip
    for name, size in sizes.items():
        writer.add_uint32(f"qwen35.{name}", size)
    writer.add_float32("qwen35.attention.layer_norm_rms_epsilon", 1e-6)
    writer.add_float32("qwen35.rope.freq_base", 1e4)
    writer.add_array("qwen35.rope.dimension_sections", [2, 1, 1, 0])
    writer.add_token_list([str(token) for token in range(50)])
    common = {"attn_norm": [64], "post_attention_norm": [64], "ffn_gate": [128, 64]}
    common |= {"ffn_up": [128, 64], "ffn_down": [64, 128]}
    linear = {"attn_qkv": [192, 64], "attn_gate": [64, 64], "ssm_alpha": [2, 64]}
    linear |= {"ssm_beta": [2, 64], "ssm_conv1d": [192, 4], "ssm_norm": [32], "ssm_out": [64, 64]}
    usual = {"attn_q": [128, 64], "attn_k": [32, 64], "attn_v": [32, 64], "attn_output": [64, 64]}
    usual |= {"attn_q_norm": [32], "attn_k_norm": [32]}
    shapes = {"token_embd": [50, 64], "output": [50, 64], "output_norm": [64]}
    for number, own in enumerate((linear, usual)):
        shapes |= {f"blk.{number}.{name}": shape for name, shape in (common | own).items()}
    kind = gguf.GGMLQuantizationType.Q4_0
    for name, shape in shapes.items():
        values = (torch.randn(shape) / 8 + (len(shape) == 1)).numpy()
        if len(shape) == 2 and shape[1] >= 64:
            writer.add_tensor(f"{name}.weight", gguf.quantize(values, kind), raw_dtype=kind)
        else:
            writer.add_tensor(f"{name}.weight", values)
    writer.add_tensor("blk.0.ssm_a", -torch.ones(2).numpy())
    writer.add_tensor("blk.0.ssm_dt.bias", torch.zeros(2).numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_a_gguf_model_stays_packed(tmp_path):
    torch.manual_seed(0)
    write_qwen(tmp_path / "qwen.gguf")

    def scores(device):
        model = transformers.AutoModelForCausalLM.from_pretrained(
            tmp_path, gguf_file="qwen.gguf", dtype="float32", device_map=device
        )
        prompt = torch.arange(12, device=device)[None]
        answer = model.generate(
            prompt,
            do_sample=False,
            max_new_tokens=4,
            output_logits=True,
            return_dict_in_generate=True,
        )
        return model.model.layers[0].mlp.up_proj.weight.dtype, torch.cat(answer.logits).cpu()

    (_, expected), (stored, actual) = scores("cpu"), scores("cuda")
    assert stored == torch.uint8
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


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
