"""scripts/lint_workflows.sh, against a fake actionlint and a fake micromamba."""

SCRIPT = "scripts/lint_workflows.sh"


def test_a_finding_is_a_failure(machine):
    machine.fake("actionlint", "echo finding; exit 1")
    result = machine.run(SCRIPT)
    assert (result.returncode, result.stdout) == (1, "finding\n")


def test_actionlint_is_installed_once(machine):
    machine.fake("packaged", "echo checked")
    folder = machine.project / "build/actionlint/bin"
    install = f"mkdir -p '{folder}' && mv '{machine.tools}/packaged' '{folder}/actionlint'"
    machine.fake("micromamba", install)
    assert machine.run(SCRIPT).stdout == "Installing actionlint into build/actionlint\nchecked\n"
    assert machine.run(SCRIPT).stdout == "checked\n"


def test_with_no_way_to_get_it_the_script_says_so_and_goes_on(machine):
    result = machine.run(SCRIPT)
    assert result.returncode == 0
    assert "were not checked" in result.stderr
