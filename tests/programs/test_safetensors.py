"""Files that pass both ways with Python's safetensors, and files that are refused."""

import json
import os
import signal
import struct
import subprocess
import sys

import pytest
import torch
from library import EngineError, NamedTensor, Note
from programs import GPU, ROOT, mnist, run
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from tensors import DTYPES, download, upload

NOTES = {"format": "pt", 'a "key"\n': "\\ 中文 🙂"}


@pytest.fixture
def tensors(seeded):
    return {
        **{str(dtype): (torch.rand(3, 5) * 100 - 1).clamp(0).to(dtype) for dtype in DTYPES},
        'a "name"\\\t中': torch.tensor(2.5),
        "empty": torch.zeros(0, 4),
        "odd": torch.tensor([1, 2, 3], dtype=torch.uint8),
        "several pieces": torch.randn(5, 1_000_003),
    }


def read_all(ag, device, path):
    with ag.scope():
        file = ag.safetensors_open(path)
        names = [ag.safetensors_name(file, i) for i in range(ag.safetensors_count(file))]
        read = [ag.safetensors_read(file, name, device) for name in names]
        ag.safetensors_close(file)
        return {name: download(ag, tensor) for name, tensor in zip(names, read, strict=True)}


def write_all(ag, device, path, tensors, notes=None):
    with ag.scope():
        named = [NamedTensor(name.encode(), upload(ag, device, x)) for name, x in tensors.items()]
        notes = [Note(key.encode(), value.encode()) for key, value in (notes or {}).items()]
        ag.safetensors_write(path, named, len(named), notes, len(notes))


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.fixture
def cpu(ag):
    return ag.device_open("cpu")


def test_pythons_file_is_read(ag, device, tensors, tmp_path):
    save_file(tensors, tmp_path / "model.safetensors", NOTES)
    assert_equal(read_all(ag, device, tmp_path), tensors)
    file = ag.safetensors_open(tmp_path)
    assert {key: ag.safetensors_note(file, key) for key in NOTES} == NOTES
    assert ag.safetensors_note(file, "absent") is None
    ag.safetensors_close(file)


def test_python_reads_our_file(ag, device, tensors, tmp_path):
    write_all(ag, device, tmp_path / "ours", tensors, NOTES)
    assert_equal(load_file(tmp_path / "ours"), tensors)
    with safe_open(tmp_path / "ours", "pt") as file:
        assert file.metadata() == NOTES


def test_a_view_is_written_in_row_major_order(ag, device, tmp_path):
    x = torch.arange(12.0).view(3, 4)
    with ag.scope():
        view = ag.transpose(ag.slice(upload(ag, device, x), 1, 1, 4, 2), 0, 1)
        ag.safetensors_write(tmp_path / "ours", [NamedTensor(b"x", view)], 1, None, 0)
    assert load_file(tmp_path / "ours")["x"].equal(x[:, 1::2].T)


@pytest.fixture
def index(tensors, tmp_path):
    places = {name: f"part {i % 3}.safetensors" for i, name in enumerate(tensors)}
    for shard in set(places.values()):
        save_file(
            {name: tensors[name] for name in places if places[name] == shard}, tmp_path / shard
        )
    path = tmp_path / "model.safetensors.index.json"
    path.write_text(json.dumps({"weight_map": places}, indent=1), "utf-8-sig", newline="\r\n")
    return path


def test_shards_are_one_model(ag, cpu, tensors, index):
    assert_equal(read_all(ag, cpu, index), tensors)
    assert_equal(read_all(ag, cpu, index.parent), tensors)


def test_a_missing_shard_is_named(ag, index):
    (index.parent / "part 1.safetensors").unlink()
    with pytest.raises(EngineError, match=r"part 1\.safetensors.*No such file"):
        ag.safetensors_open(index.parent)


@pytest.mark.parametrize("chosen", ["a", "b"])
def test_the_index_decides_between_shards(ag, cpu, tmp_path, chosen):
    values = {"a": torch.tensor([1.0]), "b": torch.tensor([2, 3])}
    for shard, value in values.items():
        save_file({"both": value, shard: value.clone()}, tmp_path / shard)
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"a": "a", "b": "b", "both": chosen}}))
    assert_equal(read_all(ag, cpu, index), values | {"both": values[chosen]})

    for places, cause in [({}, "two shards hold 'both'"), ({"both": "a", "a": "b"}, "not in b")]:
        index.write_text(json.dumps({"weight_map": {"a": "a", "b": "b"} | places}))
        with pytest.raises(EngineError, match=cause):
            ag.safetensors_open(index)


def packed(header, data=b"", length=None):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", length or len(text)) + text + data


def floats(start, end, shape=None, dtype="F32"):
    return {"dtype": dtype, "shape": shape or [(end - start) // 4], "data_offsets": [start, end]}


BAD_FILES = [
    (b"", "empty"),
    (b"\x10\0\0", "truncated"),
    (packed({"a": floats(0, 8)})[:-5], "truncated.*header"),
    (packed({"a": floats(0, 8)}, bytes(7)), "truncated: 'a'"),
    (packed({"a": floats(0, 8), "b": floats(4, 12)}, bytes(12)), "'b' overlaps 'a'"),
    (packed({"a": floats(4, 8)}, bytes(8)), "gap before 'a'"),
    (packed({"a": floats(0, 4)}, bytes(8)), "4 bytes after"),
    (packed({}, length=100_000_001), "header claims 100000001 bytes"),
    (packed({}, length=2**64 - 1), "header claims"),
    (packed({"a": floats(0, 8, [3])}, bytes(8)), r"8 bytes.*float32 of shape \[3\]"),
    (packed({"a": floats(0, 0, [2**32, 2**32])}), "impossible size"),
    (packed({"a": floats(0, 4, [-1, -1])}, bytes(4)), "impossible size"),
    (packed({"a": floats(8, 4)}, bytes(8)), "rising data_offsets"),
    (packed({"__metadata__": {"k": 1}}), "'k' is not a string"),
    (packed(b'{"a": 1, "a": 2}'), "duplicate"),
    (packed(b"[" * 100_000), "not a JSON object"),
    (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    (b"PK\3\4" + bytes(40), "zip archive"),
]


@pytest.mark.parametrize(("content", "cause"), BAD_FILES, ids=[cause for _, cause in BAD_FILES])
def test_a_bad_file_gets_one_line(ag, tmp_path, content, cause):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(EngineError, match=rf"\Acannot read '.*/bad': .*{cause}.*\Z"):
        ag.safetensors_open(tmp_path / "bad")


def test_a_dtype_that_we_lack_fails_alone(ag, cpu, tmp_path):
    header = {"a": floats(0, 4), "b": floats(4, 8, [4], "F8_E4M3")}
    (tmp_path / "mixed").write_bytes(packed(header, struct.pack("<2f", 1.5, 0)))
    file = ag.safetensors_open(tmp_path / "mixed")
    with pytest.raises(EngineError, match="F8_E4M3"):
        ag.safetensors_read(file, "b", cpu)
    with ag.scope():
        assert ag.item(ag.safetensors_read(file, "a", cpu)) == 1.5
    ag.safetensors_close(file)


SAVER = """
import resource, signal, sys
from library import FLOAT32, Library, NamedTensor
ag = Library()
ones = ag.ones(ag.device_open("cpu"), FLOAT32, (1 << 20,))
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[2]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
ag.safetensors_write(sys.argv[1], [NamedTensor(b"x", ones)], 1, None, 0)
"""


@pytest.mark.parametrize("action", ["SIG_DFL", "SIG_IGN"], ids=["killed", "failing"])
def test_a_save_that_stops_half_way_leaves_the_old_file(tmp_path, action):
    """A limit on the size of files stops it at an exact byte."""
    path = tmp_path / "weights"
    save_file({"x": torch.arange(3)}, path)
    settings = os.environ | {"PYTHONPATH": str(ROOT / "tests/programs")}
    result = run([sys.executable, "-B", "-c", SAVER, path, action], settings)
    assert load_file(path)["x"].tolist() == [0, 1, 2]
    if action == "SIG_DFL":
        assert result.returncode == -signal.SIGXFSZ
    else:
        assert "File too large" in result.stderr
        assert list(tmp_path.iterdir()) == [path]


def names_in(folder):
    return {path.name for path in folder.iterdir()}


@pytest.fixture
def ended_process():
    with subprocess.Popen(["true"]) as process:
        return process.pid


def test_a_save_removes_what_dead_writers_left(ag, cpu, tmp_path, ended_process):
    settings = os.environ | {"PYTHONPATH": str(ROOT / "tests/programs")}
    run([sys.executable, "-B", "-c", SAVER, tmp_path / "step 1", "SIG_DFL"], settings)
    assert len(names_in(tmp_path)) == 1
    left = [f"step 2.{ended_process}-0.partial", f"step 2.anygpu.{os.getpid()}-99999.partial"]
    kept = {
        f"step 2.{os.getpid()}-0.partial",  # the first release's, whose writer is alive
        f"notes.{ended_process}-0.partial",
        f"step 2.{ended_process}-01.partial",
        f"step 2.{ended_process}-0.partial.txt",
        "step 2.partial",
        "step 2.anygpu.old.partial",
    }
    for name in [*left, *kept]:
        (tmp_path / name).write_text("some")
    write_all(ag, cpu, tmp_path / "step 2", {"x": torch.ones(1)})
    assert names_in(tmp_path) == {"step 2", *kept}


# It waits in the handler of the limit's signal, in the middle of its write.
PAUSED_SAVER = """
import ctypes, resource, signal, sys
from library import FLOAT32, Library, NamedTensor
ag, libc = Library(), ctypes.CDLL(None)
ones = ag.ones(ag.device_open("cpu"), FLOAT32, (1 << 20,))
pause = ctypes.CFUNCTYPE(None, ctypes.c_int)(lambda _: (print(flush=True), sys.stdin.read()))
libc.signal(signal.SIGXFSZ, pause)
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
ag.safetensors_write(sys.argv[1], [NamedTensor(b"x", ones)], 1, None, 0)
"""


def test_a_save_spares_the_file_of_a_live_writer(ag, cpu, tmp_path):
    settings = os.environ | {"PYTHONPATH": str(ROOT / "tests/programs")}
    command = [sys.executable, "-B", "-c", PAUSED_SAVER, tmp_path / "weights"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=settings, stdin=pipe, stdout=pipe) as writer:
        writer.stdout.readline()
        (partial,) = names_in(tmp_path)
        write_all(ag, cpu, tmp_path / "weights", {"x": torch.ones(1)})
        assert names_in(tmp_path) == {"weights", partial}
        writer.kill()
    write_all(ag, cpu, tmp_path / "weights", {"x": torch.ones(1)})
    assert names_in(tmp_path) == {"weights"}


def test_the_kernel_cache_loses_its_leftovers_too(data, tmp_path, ended_process):
    kernels = tmp_path / "cache" / "kernels"
    kernels.mkdir(parents=True)
    live, own = f"anygpu-1.bin.{os.getpid()}-0.partial", f"notes.{ended_process}-0.partial"
    for name in [live, own, f"anygpu-2.bin.{ended_process}-3.partial", "a.anygpu.1-0.partial"]:
        (kernels / name).write_text("some")
    result = mnist("--data", data, "--epochs", 1, ANYGPU_DEVICE=GPU, ANYGPU_CACHE=kernels.parent)
    assert result.returncode == 0, result.stderr
    assert {path.name for path in kernels.glob("*.partial")} == {live, own}


def test_the_longest_name_can_be_saved(ag, cpu, tmp_path):
    write_all(ag, cpu, tmp_path / ("中" * 85), {"x": torch.ones(1)})
    assert names_in(tmp_path) == {"中" * 85}


def test_a_save_keeps_the_mode_and_an_open_file_its_contents(ag, cpu, tmp_path):
    path = tmp_path / "weights"
    write_all(ag, cpu, path, {"x": torch.tensor(1.0)})
    path.chmod(0o600)
    old = ag.safetensors_open(path)
    write_all(ag, cpu, path, {"x": torch.tensor(2.0)})
    with ag.scope():
        assert ag.item(ag.safetensors_read(old, "x", cpu)) == 1
    ag.safetensors_close(old)
    assert (load_file(path)["x"], path.stat().st_mode & 0o777) == (2, 0o600)
