"""What the Makefile hands to the programs, with the build faked."""

import pytest

PRINT_ARGUMENTS = r'printf "%s\n" "$@"'
FOLDERS = [
    "my data",
    "it's",
    'a "b"',
    "$HOME",
    "$(shell echo x)",
    "`echo x`",
    "a;b #c",
    "*",
    "a\\n",
]


@pytest.fixture
def make(machine):
    machine.fake(machine.project / "scripts/build.sh", "")
    machine.fake(machine.project / "scripts/stage_package.sh", "")
    machine.fake(machine.project / "build/bin/mnist", PRINT_ARGUMENTS)
    machine.fake(machine.project / "build/bin/gpt2", PRINT_ARGUMENTS)
    machine.fake("python3", PRINT_ARGUMENTS)

    def run(*arguments, **settings):
        result = machine.run("make", *arguments, **settings)
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    return run


@pytest.mark.parametrize("folder", FOLDERS)
def test_data_stays_text(make, folder):
    assert make("mnist", f"DATA={folder}") == ["--data", folder]
    assert make("mnist", DATA=folder) == ["--data", folder]
    assert make("bench", f"DATA={folder}")[-2:] == ["--data", folder]


@pytest.mark.parametrize("text", FOLDERS)
def test_the_model_and_the_prompt_stay_text(make, text):
    arguments = make("gpt2", f"MODEL={text}", f"PROMPT={text}", "TOKENS=5")
    assert arguments == ["--model", text, "--prompt", text, "--tokens", "5"]


@pytest.mark.parametrize("folder", [*FOLDERS, "~/my $prefix"])
def test_the_prefix_stays_text(make, machine, folder):
    machine.fake("cmake", 'for last; do :; done; printf %s "$last" >prefix')
    make("install", f"PREFIX={folder}")
    assert (machine.project / "prefix").read_text() == folder.replace("~", str(machine.home))


@pytest.mark.parametrize("rest", ["", "/my $data"])
def test_a_leading_tilde_is_the_home_folder(make, machine, rest):
    assert make("mnist", f"DATA=~{rest}") == ["--data", f"{machine.home}{rest}"]


def test_epochs_and_seed_are_passed_on(make):
    arguments = make("mnist", "DATA=x", "EPOCHS=2 $3", "SEED=0")
    assert arguments == ["--data", "x", "--epochs", "2 $3", "--seed", "0"]


def test_a_setting_that_is_not_given_stays_unset(make, machine):
    machine.fake(machine.project / "build/bin/mnist", 'echo "${HF_ENDPOINT-unset}" "$SEED"')
    assert make("mnist", "DATA=x", "SEED=3") == ["unset 3"]


@pytest.mark.usefixtures("make")
def test_nothing_runs_without_data(machine):
    result = machine.run("make", "mnist", "OFFLINE=1")
    assert result.returncode != 0
    assert result.stdout == ""
    assert "Pass DATA=DIR" in result.stderr


def test_a_failed_build_shows_its_errors_and_stops(machine):
    (machine.project / "build").mkdir()
    machine.fake("cmake", '[ "$1" = -S ] && exit; echo "[1/2] Building"; echo "a.c: error"; exit 1')
    result = machine.run("make", "mnist", "DATA=x")
    assert result.returncode != 0
    assert result.stderr.splitlines()[-2] == "a.c: error"
    assert "[1/2]" not in result.stderr


@pytest.mark.parametrize(
    ("system", "gpu", "crosses"), [("Linux", "vulkan", True), ("Darwin", "metal", False)]
)
def test_each_system_tests_its_own_gpu_route(make, machine, system, gpu, crosses):
    machine.fake("uname", f"echo {system}")
    commands = "\n".join(make("--dry-run", "test", "test-builds"))
    assert f"ANYGPU_DEVICE={gpu} " in commands
    assert ("test_mac_builds.sh" in commands) == crosses
