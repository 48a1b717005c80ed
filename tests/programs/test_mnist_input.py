"""The files, flags and settings that the mnist program accepts, and those that it refuses."""

import gzip
import re

import pytest
from idx_files import (
    NAMES,
    TEST_LABELS,
    TRAIN_IMAGES,
    TRAIN_LABELS,
    idx,
    make_files,
    write_files,
)
from programs import GPU, assert_one_line_error, mnist

FILES = make_files(train=8, test=4)
IMAGES, LABELS = FILES[TRAIN_IMAGES], FILES[TRAIN_LABELS]
PIXELS, PACKED = IMAGES[16:], gzip.compress(IMAGES)


def outcome(folder):
    result = mnist("--data", folder, "--epochs", 1)
    assert (result.returncode, result.stderr) == (0, "")
    return re.search(r"(with \d+ images).*(loss \S+).*(accuracy \S+)", result.stdout, re.S).groups()


@pytest.mark.parametrize("place", [".", "raw", "MNIST/raw"])
@pytest.mark.parametrize("spelling", ["-idx", ".idx"])
@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])  # browsers unpack without renaming
def test_every_name_place_and_packing(tmp_path, data, place, spelling, suffix, pack):
    files = {name.replace("-idx", spelling) + suffix: pack(FILES[name]) for name in NAMES}
    write_files(tmp_path / "my data" / place, files)
    assert outcome(tmp_path / "my data") == outcome(data)


def test_forms_may_be_mixed(tmp_path, data):
    paths = [
        "train-images-idx3-ubyte/train-images.idx3-ubyte",
        "raw/train-labels.idx1-ubyte",
        "MNIST/raw/t10k-images-idx3-ubyte.gz",
        "t10k-labels-idx1-ubyte",
    ]
    files = dict(zip(paths, FILES.values(), strict=True))
    assert outcome(write_files(tmp_path / "mixed", files)) == outcome(data)


@pytest.mark.parametrize("name", NAMES)
def test_a_missing_file(data, name):
    (data / name).unlink()
    assert_one_line_error(mnist("--data", data), name, "is missing", str(data))


def test_a_missing_folder(tmp_path):
    assert_one_line_error(mnist("--data", tmp_path / "absent"), "absent", "No such file")


def test_a_file_for_a_folder(data):
    assert_one_line_error(mnist("--data", data / TRAIN_IMAGES), "is not a folder")


BAD_FILES = {
    "empty": (TRAIN_IMAGES, b"", "is empty"),
    "cut in the magic number": (TRAIN_IMAGES, IMAGES[:3], "truncated within its header"),
    "cut in the sizes": (TRAIN_IMAGES, IMAGES[:10], "truncated within its header"),
    "one pixel short": (TRAIN_IMAGES, IMAGES[:-1], "claims 6272 bytes of data, and it holds 6271"),
    "one label short": (TEST_LABELS, FILES[TEST_LABELS][:-1], "is truncated"),
    "one byte over": (TRAIN_IMAGES, IMAGES + b"\0", "holds more than"),
    "cut, then packed": (TRAIN_IMAGES, gzip.compress(IMAGES[:-1]), "is truncated"),
    "packed, then cut": (TRAIN_IMAGES, PACKED[:1000], "gzip stream ends early"),
    "no gzip trailer": (TRAIN_IMAGES, PACKED[:-8], "gzip stream ends early"),
    "bad gzip checksum": (TRAIN_IMAGES, PACKED[:-8] + bytes(8), "is damaged"),
    "a web page": (TRAIN_IMAGES, b"<html>403 Forbidden</html>", "not an IDX file"),
    "labels for images": (TRAIN_IMAGES, LABELS, "should hold images, but holds labels"),
    "images for labels": (TRAIN_LABELS, IMAGES, "should hold labels, but holds images"),
    "flattened": (TRAIN_IMAGES, idx([8, 784], PIXELS), "is mislabelled"),
    "floats": (TRAIN_IMAGES, idx([2, 28, 28], PIXELS, 0x0D), "not unsigned bytes"),
    "claims terabytes": (TRAIN_IMAGES, idx([2**32 - 1, 28, 28], PIXELS), "header claims"),
    "claims past 64 bits": (TRAIN_IMAGES, idx([2**32 - 1] * 3, PIXELS), "claims more data"),
    "another size": (TRAIN_IMAGES, idx([8, 14, 56], PIXELS), "14 x 56, not 28 x 28"),
    "no images": (TRAIN_IMAGES, idx([0, 28, 28], b""), "holds no images"),
    "the other part's labels": (TRAIN_LABELS, FILES[TEST_LABELS], "holds 4 labels"),
    "an eleventh class": (TRAIN_LABELS, LABELS[:-1] + b"\x0a", "label 10 at position 7"),
}


@pytest.mark.parametrize(("name", "content", "cause"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file(data, name, content, cause):
    (data / name).write_bytes(content)
    assert_one_line_error(mnist("--data", data), name, cause)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--batch", "3"], "unknown flag '--batch'"),
        (["-x"], "unknown flag '-x'"),
        (["10"], "unexpected argument '10'"),
        (["--epochs"], "--epochs needs a value"),
        *[
            (["--epochs", text], f"--epochs takes a whole number from 1 to 1000000, not '{text}'")
            for text in ["0", "-1", "1.5", "ten", "", "4294967297"]
        ],
        (["--seed", "-1"], "--seed takes a whole number"),
        (["--seed", 2**64], "--seed takes a whole number"),
    ],
)
def test_a_bad_flag(data, flags, cause):
    assert_one_line_error(mnist("--data", data, *flags), cause)


def test_data_is_required():
    assert_one_line_error(mnist(), "--data DIR is required")


def test_an_unwritable_report_fails_before_the_training(data):
    result = mnist("--data", data, "--json", data / "absent/report.json")
    assert_one_line_error(result, "cannot write", "absent/report.json")


def test_a_failed_run_leaves_an_old_report_alone(tmp_path):
    (tmp_path / "report.json").write_text("old")
    assert_one_line_error(mnist("--data", tmp_path, "--json", tmp_path / "report.json"), "missing")
    assert (tmp_path / "report.json").read_text() == "old"


def test_help_names_every_flag():
    result = mnist("--help")
    assert result.returncode == 0
    flags = {"data", "epochs", "seed", "save", "resume", "curve", "json"}
    assert set(re.findall(r"--(\w+)", result.stdout)) == flags


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("ANYGPU_DEVICE", text) for text in ["gpu", "cpu:1", "vulkan:99", "vulkan:", "vulkan:x"]],
        *[("ANYGPU_THREADS", text) for text in ["0", "-2", "2.5", "many", "100000"]],
    ],
)
def test_a_bad_setting(data, name, value):
    assert_one_line_error(mnist("--data", data, **{name: value}), name, value)


def test_the_number_of_threads_is_shown(data):
    assert "Training on cpu (3 threads" in mnist("--data", data, ANYGPU_THREADS="3").stdout


def test_without_a_driver_vulkan_is_refused_and_is_not_the_default(data):
    no_driver = dict.fromkeys(["VK_ICD_FILENAMES", "VK_DRIVER_FILES"], str(data / "absent.json"))
    refused = mnist("--data", data, ANYGPU_DEVICE="vulkan", **no_driver)
    assert_one_line_error(refused, "cannot use vulkan")
    chosen = mnist("--data", data, ANYGPU_DEVICE="", CUDA_VISIBLE_DEVICES="", **no_driver)
    assert chosen.stdout.startswith("Training on metal" if GPU == "metal" else "Training on cpu")
