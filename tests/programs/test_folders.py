"""No folder holds more files than a reader can take in."""

from collections import Counter

from programs import ROOT

MOST_FILES = 40
TOPS = "bench cli cmake docs examples include python pytorch scripts src tests"


def crowded_folders(top):
    files = [path for path in top.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    counts = Counter(path.parent for path in files)
    return {folder: count for folder, count in counts.items() if count > MOST_FILES}


def test_no_folder_is_crowded():
    tops = [ROOT / name for name in TOPS.split()]
    assert all(top.is_dir() for top in tops)
    assert [crowded for top in tops if (crowded := crowded_folders(top))] == []


def test_one_that_was_would_be_found(tmp_path):
    for name, count in {"full": MOST_FILES, "full/over": MOST_FILES + 1}.items():
        (tmp_path / name).mkdir()
        for number in range(count):
            (tmp_path / name / f"{number}.c").touch()
    assert crowded_folders(tmp_path) == {tmp_path / "full/over": MOST_FILES + 1}
