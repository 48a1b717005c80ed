"""A tokenizer's settings give transformers' tokens, or are refused by name."""

import json
import os

import pytest
import tokenizers
import transformers
from programs import GPT2, assert_one_line_error, run

END = "<|endoftext|>"
TEXT = f"Chapter\u3000 <mask> \n one{END}apt, é_tap ²tap tap\u0301 <mask>ed {END} the <mask>"
FILE, CONFIG = "tokenizer.json", "tokenizer_config.json"
MAP, ADDED = "special_tokens_map.json", "added_tokens.json"
GENERAL = {"tokenizer_class": "PreTrainedTokenizerFast"}


def trained():
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    words = "Chapter one, apt as the other chapters are masked"
    tokenizer.train_from_iterator([words], 300, 1, False, [END])
    return json.loads(tokenizer.to_str())


PLAIN = trained()
WORDS, MERGES = PLAIN["model"]["vocab"], PLAIN["model"]["merges"]
NEW = len(WORDS)


def token(content, **settings):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    return {"content": content} | flags | settings


def file_with(*added, **parts):
    numbered = [each | {"id": NEW + i} for i, each in enumerate(added)]
    return {FILE: PLAIN | {"added_tokens": PLAIN["added_tokens"] + numbered} | parts}


def part_with(part, **settings):
    return file_with(**{part: PLAIN[part] | settings})


def template(single):
    processor = tokenizers.processors.TemplateProcessing(
        single, special_tokens=[(END, 0), ("x", 7)]
    )
    return json.loads(processor.__getstate__())


def tokenize(folder, files):
    """Without a tokenizer.json, the folder has vocab.json and merges.txt."""
    folder.mkdir()
    files = {"config.json": {"model_type": "gpt2", "vocab_size": NEW + 2}} | files
    merges = files.pop("merges.txt", MERGES)
    for name, content in ({"vocab.json": WORDS} | files).items():
        (folder / name).write_text(json.dumps(content))
    (folder / "merges.txt").write_text("".join(f"{left} {right}\n" for left, right in merges))
    return run([GPT2, "--model", folder, "--tokenize", "/dev/stdin"], os.environ, input=TEXT)


FOLLOWED = {
    "lstrip": file_with(token("<mask>", lstrip=True)),
    "rstrip": file_with(token("<mask>", rstrip=True)),
    "single_word": file_with(token("tap", single_word=True)),
    "normalized": file_with(token("<mask>", normalized=True), token("k>e")),
    "stripped space": file_with(token(" ", lstrip=True, rstrip=True)),
    "template": file_with(post_processor=template(f"{END} x $A {END}")),
    "sequence": file_with(post_processor={"type": "Sequence", "processors": [template("$A x")]}),
    "config's space": file_with() | {CONFIG: {"add_prefix_space": True}},
    "file's space": part_with("pre_tokenizer", add_prefix_space=True) | {CONFIG: GENERAL},
    "split": file_with(token("<mask>")) | {CONFIG: {"split_special_tokens": True}},
    "add_bos_token": {CONFIG: {"add_bos_token": True, "model_max_length": 10**30}},
    "add_eos_token": {CONFIG: {"add_eos_token": True, "eos_token": "<e>"}, ADDED: {"<e>": NEW}},
    "decoder": file_with(token("<mask>"))
    | {CONFIG: {"added_tokens_decoder": {NEW: token("<mask>", rstrip=True)}}},
    "typed role": {
        CONFIG: dict.fromkeys(
            ["bos_token", "eos_token", "unk_token"], token(END, lstrip=True, __type="AddedToken")
        )
    },
    "map's role": {MAP: {"pad_token": token("apt", single_word=True), "sep_token": "e"}},
    "map's extras": {MAP: {"additional_special_tokens": ["apt"]}},
    "older added": {ADDED: {"<mask>": NEW + 1, "k>e": NEW}, MAP: {"cls_token": "k>e"}},
    "repeated merge": {
        "vocab.json": WORDS | {"Ġo": NEW, "on": NEW + 1},
        "merges.txt": [("Ġ", "o"), ("o", "n"), ("Ġ", "o")],
    },
}
HARMLESS = {
    "overruled add_bos_token": file_with() | {CONFIG: {"add_bos_token": True}},
    "overruled space": part_with("pre_tokenizer", add_prefix_space=True),
    "bare space": {"vocab.json": WORDS | {" ": NEW}},
    "unused token": {CONFIG: {"pad_token": "[PAD]"}},
    "truncation": file_with(
        truncation={"max_length": 4, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    ),
}


@pytest.mark.parametrize("case", [*FOLLOWED, *HARMLESS])
def test_a_setting_gives_transformers_tokens(tmp_path, case):
    result = tokenize(tmp_path / "set", (FOLLOWED | HARMLESS)[case])
    assert (result.returncode, result.stderr) == (0, "")
    expected = transformers.AutoTokenizer.from_pretrained(tmp_path / "set")(TEXT)["input_ids"]
    assert list(map(int, result.stdout.split())) == expected
    assert (result.stdout == tokenize(tmp_path / "plain", {}).stdout) == (case in HARMLESS)


REFUSED = {
    "normalizer": file_with(normalizer={"type": "Lowercase"}),
    "pre_tokenizer": file_with(pre_tokenizer=None),
    "Whitespace": file_with(pre_tokenizer={"type": "Whitespace"}),
    "use_regex": part_with("pre_tokenizer", use_regex=False),
    "post_processor": file_with(post_processor={"type": "RobertaProcessing"}),
    "WordPiece": part_with("model", type="WordPiece"),
    "dropout": part_with("model", dropout=0.1),
    "ignore_merges": part_with("model", ignore_merges=True),
    "continuing_subword_prefix": part_with("model", continuing_subword_prefix="##"),
    "end_of_word_suffix": part_with("model", end_of_word_suffix="</w>"),
    "tokenizer_class": {CONFIG: {"tokenizer_class": "RobertaTokenizer"}},
    "add_prefix_space": {CONFIG: {"add_prefix_space": "yes"}},
    "'<mask>' has no number": {CONFIG: {"mask_token": "<mask>"}},
    "'<mask>' is not one of the model's": file_with(token("<a>"), token("<b>"), token("<mask>")),
    "merges.txt has no merges": {"merges.txt": []},
    "different lstrip": {MAP: {"eos_token": token(END, lstrip=True)}},
}


@pytest.mark.parametrize("cause", REFUSED)
def test_any_other_is_named(tmp_path, cause):
    assert_one_line_error(tokenize(tmp_path / "set", REFUSED[cause]), cause)
