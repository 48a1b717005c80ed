"""Whether a program sees "cuda" or "mps"."""

import json
from pathlib import Path

PICKS_MPS = 'device = "mps" if torch.backends.mps.is_available() else "cpu"\n'
PICKS_CUDA = 'device = "cuda" if torch.cuda.is_available() else "cpu"\n'

PROGRAMS = [
    ("cuda", {"main.py": "import torch"}),
    ("cuda", {"main.py": PICKS_CUDA}),
    ("mps", {"main.py": PICKS_MPS}),
    ("cuda", {"main.py": PICKS_MPS + PICKS_CUDA}),
    ("cuda", {"main.py": PICKS_MPS + "model.cuda()"}),
    ("cuda", {"main.py": PICKS_MPS + 'other = f"cuda:{rank}"'}),
    ("cuda", {"main.py": PICKS_MPS + "torch.cuda.get_device_properties(0)"}),
    ("mps", {"main.py": PICKS_MPS + "# not cuda\nprint('Macs have no cuda')"}),
    ("mps", {"main.py": PICKS_MPS + "if torch.cuda.is_available(): torch.cuda.manual_seed_all(0)"}),
    ("mps", {"main.py": PICKS_MPS + 'pins = device == "cuda"'}),
    ("mps", {"main.py": "assert torch.backends.mps.is_available()"}),
    ("cuda", {"main.py": "print(torch.backends.mps.is_available(), torch.cuda.is_available())"}),
    ("cuda", {"main.py": "torch.mps.empty_cache()"}),
    ("mps", {"main.py": "from a import b", "a/b.py": "from . import c", "a/c.py": PICKS_MPS}),
    ("cuda", {"main.py": PICKS_MPS + "def f(): import a", "a/__init__.py": PICKS_CUDA}),
    ("mps", {"main.py": PICKS_MPS + "import a", "a.py": "def (", "unused.py": PICKS_CUDA}),
    ("mps", {"main.py": PICKS_CUDA}, "--device=mps"),
    ("cuda", {"main.py": PICKS_MPS}, "--device", "cuda:0"),
    ("mps", {"cell1.py": "torch.cuda.is_available()", "cell2.py": PICKS_MPS}),
    ("cuda", {"cell1.py": PICKS_CUDA, "cell2.py": PICKS_MPS}),
    ("cuda", {"cell1.py": "torch.ones(1).to(0)", "cell2.py": PICKS_MPS}),  # last: it opens the GPU
]


def test_the_programs_source_decides(launch):
    programs = [{"files": files, "arguments": words} for _, files, *words in PROGRAMS]
    result = launch(Path(__file__).parent / "cases/chooses.py", json.dumps(programs))
    assert result.returncode == 0, result.stderr
    identities = json.loads(result.stdout.splitlines()[-1])
    assert list(zip(identities, programs, strict=True)) == [
        (expected, program) for (expected, *_), program in zip(PROGRAMS, programs, strict=True)
    ]


def test_a_mac_script_is_told_first_and_the_flag_overrides(launch, tmp_path):
    (tmp_path / "a.py").write_text(
        f"import torch\n{PICKS_MPS}print(torch.ones(1).to(device).device)"
    )
    result = launch("a.py")
    assert result.stdout == "mps:0\n"
    assert 'as "mps"' in result.stderr.splitlines()[0]
    result = launch("--as", "cuda", "a.py")
    assert result.stdout == "cpu\n"
    assert "try --as mps" in result.stderr
