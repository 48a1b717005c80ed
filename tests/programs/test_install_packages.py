"""scripts/install_packages.sh, against fake package managers."""

import pytest

SCRIPT = "scripts/install_packages.sh"


def test_apt_updates_then_installs_what_it_names(machine):
    result = machine.with_apt().run(SCRIPT, "build", "download", "python")
    assert (result.returncode, result.stdout) == (0, "")
    named = result.stderr.removeprefix("Installing missing packages:").split()
    assert {"gcc", "g++", "cmake", "glslang-dev", "curl", "python3-venv"} <= set(named)
    assert named.count("ca-certificates") == 1  # two groups want it
    assert "clang-tidy" not in named
    update, install = machine.take_calls()
    assert update[:2] == ["apt-get", "update"]
    assert install[:2] == ["apt-get", "install"]
    assert "-y" in install
    assert install[-len(named) :] == named


@pytest.mark.parametrize("manager", ["with_apt", "with_homebrew"])
def test_only_what_is_missing_is_installed(machine, manager):
    getattr(machine, manager)().run(SCRIPT, "build")
    assert machine.take_calls()

    result = machine.run(SCRIPT, "build")
    assert (result.returncode, result.stderr, machine.take_calls()) == (0, "", [])

    machine.remove("cmake")
    assert machine.run(SCRIPT, "build").stderr == "Installing missing packages: cmake\n"
    assert [word for word in machine.take_calls()[-1][2:] if word[0] != "-"] == ["cmake"]


def test_a_removed_package_that_left_its_settings_is_missing(machine):
    machine.with_apt().run(SCRIPT, "drivers")
    assert "mesa-vulkan" in machine.run(SCRIPT, "drivers", PACKAGE_STATUS="config-files").stderr


@pytest.mark.parametrize(("user", "sudo_calls"), [(0, 0), (1000, 2)])
def test_sudo_is_for_those_who_are_not_root(machine, user, sudo_calls):
    machine.with_apt().fake("id", f"echo {user}")
    machine.fake("sudo", f"""echo sudo >>'{machine.log}'; exec "$@" """)
    assert machine.run(SCRIPT, "drivers").returncode == 0
    calls = machine.take_calls()
    assert calls.count(["sudo"]) == sudo_calls
    assert calls[-1][-1] == "mesa-vulkan-drivers"


def test_without_sudo_it_gives_the_command_and_goes_on(machine):
    machine.with_apt().fake("id", "echo 1000")
    result = machine.run(SCRIPT, "drivers")
    assert (result.returncode, machine.take_calls()) == (0, [])
    assert "apt-get install mesa-vulkan-drivers" in result.stderr


def test_a_failed_update_does_not_stop_the_install(machine):
    assert machine.with_apt().run(SCRIPT, "drivers", FAILING="update").returncode == 0
    assert machine.take_calls()[-1][-1] == "mesa-vulkan-drivers"


@pytest.mark.parametrize("manager", ["with_apt", "with_homebrew"])
def test_a_failed_install_names_the_packages(machine, manager):
    result = getattr(machine, manager)().run(SCRIPT, "test", FAILING="install")
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("Could not install:")
    assert "cmocka" in result.stderr.splitlines()[-1]


def test_homebrew_gets_its_own_names_and_nothing_of_vulkans(machine):
    machine.with_homebrew().run(SCRIPT, "build", "drivers", "download")
    (call,) = machine.take_calls()
    assert call == ["brew", "install", "cmake", "ninja", "jansson", "pcre2"]


@pytest.mark.parametrize(
    ("processor", "has_homebrew", "manager"),
    [("x86_64", False, "conda"), ("x86_64", True, "conda"),
     ("arm64", False, "conda"), ("arm64", True, "brew")],
)  # fmt: skip
def test_a_mac_takes_conda_forges_packages_where_homebrew_has_none(
    machine, processor, has_homebrew, manager
):
    if has_homebrew:
        machine.with_homebrew()
    machine.as_mac(processor).fake_installer("conda")
    records = machine.home / "env/conda-meta"
    records.mkdir(parents=True)
    (records / "cmake-4.1.0-h0.json").touch()
    (records / "ninja-base-1.13-h0.json").touch()
    assert machine.run(SCRIPT, "build", CONDA_PREFIX=str(records.parent)).returncode == 0
    (call,) = machine.take_calls()
    assert call[:2] == [manager, "install"]
    if manager == "conda":
        assert call[-4:] == ["conda-forge", "ninja", "jansson", "pcre2"]


def test_a_bare_mac_is_told_of_both(machine):
    result = machine.as_mac("x86_64").run(SCRIPT, "build")
    assert result.returncode == 0
    assert "install Homebrew, or activate a conda environment" in result.stderr


def test_elsewhere_it_prints_the_list_and_goes_on(machine):
    result = machine.run(SCRIPT, "build")
    assert result.returncode == 0
    assert {"cmake", "glslang-dev", "zlib1g-dev"} <= set(result.stderr.split())


def test_an_unknown_group_installs_nothing(machine):
    result = machine.with_apt().run(SCRIPT, "build", "biuld")
    assert (result.returncode, machine.take_calls()) == (2, [])
    assert "no group 'biuld'" in result.stderr
