"""scripts/find_mnist.sh and find_gpt2.sh, with tiny files of their own on a loopback mirror."""

import gzip
import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from idx_files import NAMES, TRAIN_IMAGES, make_files
from programs import ROOT

SCRIPT = "scripts/find_mnist.sh"
FILES = make_files(train=8, test=4)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path.startswith("/moved/"):
            self.send_response(302)
            self.send_header("Location", self.path.removeprefix("/moved"))
            self.end_headers()
        elif (content := self.server.files.get(self.path)) is None:
            self.send_error(404)
        else:
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[:100] if self.path == self.server.cut_off else content)


@pytest.fixture
def mirror(machine):
    checksums = [f"{hashlib.sha256(FILES[name]).hexdigest()}  {name}\n" for name in NAMES]
    (machine.project / "scripts/checksums/mnist.sha256").write_text("".join(checksums))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {f"/{name}.gz": gzip.compress(FILES[name]) for name in NAMES}
        server.requests, server.cut_off = [], None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def cache(machine):
    return machine.home / ".cache/anygpu/mnist"


def held_by(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def assert_answers(result, folder):
    assert (result.returncode, result.stdout) == (0, f"{folder}\n"), result.stderr


def assert_falls_back(result, machine):
    assert_answers(result, machine.datasets)
    assert "this run uses Fashion-MNIST" in result.stderr


def test_the_real_checksums_cover_the_four_files():
    lines = (ROOT / "scripts/checksums/mnist.sha256").read_text().splitlines()
    assert sorted(line[66:] for line in lines) == sorted(NAMES)


def test_data_comes_first_even_if_it_is_wrong(machine, mirror):
    machine.with_apt().run(SCRIPT, MNIST_URL=mirror.url)
    assert_answers(machine.run(SCRIPT, DATA="absent", MNIST_URL=mirror.url), "absent")
    assert (len(mirror.requests), machine.take_calls()) == (4, [])


@pytest.mark.parametrize("path", ["", "/", "/moved"])
def test_a_download_fills_the_cache(machine, mirror, cache, path):
    assert_answers(machine.run(SCRIPT, MNIST_URL=mirror.url + path), cache)
    assert held_by(cache) == FILES


@pytest.mark.parametrize("pack", [bytes, lambda content: gzip.compress(content, 1, mtime=7)])
def test_the_wrapper_does_not_matter(machine, mirror, cache, pack):
    mirror.files = {f"/{name}.gz": pack(FILES[name]) for name in NAMES}
    assert_answers(machine.run(SCRIPT, MNIST_URL=mirror.url), cache)
    assert held_by(cache) == FILES


@pytest.mark.parametrize("offline", ["0", "1"])
def test_a_whole_cache_is_used_in_silence(machine, mirror, cache, offline):
    machine.run(SCRIPT, MNIST_URL=mirror.url)
    result = machine.run(SCRIPT, MNIST_URL=mirror.url, OFFLINE=offline)
    assert_answers(result, cache)
    assert (result.stderr, len(mirror.requests)) == ("", 4)


def test_the_settings_that_move_the_cache(machine, mirror):
    settings = {"MNIST_URL": mirror.url, "XDG_CACHE_HOME": str(machine.home / "x")}
    assert_answers(machine.run(SCRIPT, **settings), machine.home / "x/anygpu/mnist")
    settings["ANYGPU_CACHE"] = str(machine.home / "it's $mine")
    assert_answers(machine.run(SCRIPT, **settings), machine.home / "it's $mine/mnist")


def test_a_damaged_file_is_fetched_again(machine, mirror, cache):
    machine.run(SCRIPT, MNIST_URL=mirror.url)
    (cache / TRAIN_IMAGES).write_bytes(FILES[TRAIN_IMAGES][:-1] + b"\xfe")
    result = machine.run(SCRIPT, MNIST_URL=mirror.url)
    assert_answers(result, cache)
    assert f"{TRAIN_IMAGES} is damaged" in result.stderr
    assert mirror.requests[4:] == [f"/{TRAIN_IMAGES}.gz"]
    assert held_by(cache) == FILES


def test_a_damaged_cache_is_not_used_offline(machine, mirror, cache):
    machine.with_apt().run(SCRIPT, MNIST_URL=mirror.url)
    (cache / TRAIN_IMAGES).write_bytes(b"")
    assert_falls_back(machine.run(SCRIPT, OFFLINE="1"), machine)


LAST = NAMES[-2]
PACKED = gzip.compress(FILES[LAST])
BAD_DOWNLOADS = {
    "absent": (None, False, "404"),
    "connection cut": (PACKED, True, "Could not download"),
    "truncated": (PACKED[:-20], False, "checksum"),
    "other content": (gzip.compress(FILES[LAST] + b"\0"), False, "checksum"),
    "a web page": (b"<html>Sign in</html>", False, "checksum"),
}


@pytest.mark.parametrize(("content", "cut", "cause"), BAD_DOWNLOADS.values(), ids=BAD_DOWNLOADS)
def test_a_bad_download_stays_out_of_the_cache(machine, mirror, cache, content, cut, cause):
    mirror.files[f"/{LAST}.gz"] = content
    mirror.cut_off = cut and f"/{LAST}.gz"
    result = machine.with_apt().run(SCRIPT, MNIST_URL=mirror.url)
    assert_falls_back(result, machine)
    _, complaint, next_step, *_ = result.stderr.splitlines()
    assert LAST in complaint
    assert cause in complaint
    assert next_step.startswith("Installing")
    assert held_by(cache) == {name: FILES[name] for name in NAMES[:2]}


def test_a_mirror_that_is_down_is_tried_once(machine, cache):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        result = machine.with_apt().run(SCRIPT, MNIST_URL=url)
    assert_falls_back(result, machine)
    assert result.stderr.count("Could not download") == 1
    assert held_by(cache) == {}


def test_a_cache_that_cannot_be_made(machine, mirror):
    (machine.home / ".cache").touch()
    result = machine.with_apt().run(SCRIPT, MNIST_URL=mirror.url)
    assert_falls_back(result, machine)
    assert "is not writable" in result.stderr


def test_offline_installs_fashion_mnist_and_does_not_cache_it(machine, mirror, cache):
    assert_falls_back(machine.with_apt().run(SCRIPT, MNIST_URL=mirror.url, OFFLINE="1"), machine)
    assert machine.take_calls()[-1][-1] == "dataset-fashion-mnist"
    assert mirror.requests == []
    assert not cache.exists()


@pytest.mark.parametrize("manager", ["with_apt", "with_homebrew"])
def test_with_no_source_left_it_asks_for_data(machine, manager):
    result = getattr(machine, manager)().run(SCRIPT, OFFLINE="1", FAILING="install")
    assert (result.returncode, result.stdout) == (1, "")
    assert "Pass DATA=DIR" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("settings", "name"),
    [({}, "openai-community/gpt2"), ({"MODEL": "distilgpt2"}, "distilbert/distilgpt2")],
)
def test_a_model_is_downloaded_once(machine, mirror, cache, settings, name):
    folder, content = cache.with_name(name.split("/")[1]), b"{}"
    checksums = machine.project / f"scripts/checksums/{folder.name}.sha256"
    checksums.write_text(f"{hashlib.sha256(content).hexdigest()}  config.json\n")
    absent = machine.run("scripts/find_gpt2.sh", HF_ENDPOINT=mirror.url, **settings)
    assert (absent.returncode, absent.stdout) == (1, "")
    assert "Pass MODEL=DIR" in absent.stderr

    mirror.files = {f"/{name}/resolve/main/config.json": content}
    assert_answers(machine.run("scripts/find_gpt2.sh", HF_ENDPOINT=mirror.url, **settings), folder)
    assert_answers(machine.run("scripts/find_gpt2.sh", OFFLINE="1", **settings), folder)
    assert held_by(folder) == {"config.json": content}
