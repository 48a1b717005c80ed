"""A make-believe machine for the scripts: a copy of them, and a PATH of harmless tools and fakes.

No real package manager is on that PATH, and the default mirror is switched off.
"""

import shutil

from programs import ROOT, run

REAL_TOOLS = "cat curl dirname env grep gzip ls make mkdir mktemp mv rm sed sh sha256sum shasum"


class Machine:
    def __init__(self, folder):
        self.project, self.home, self.tools = folder / "project", folder / "home", folder / "tools"
        self.log, self.installed = folder / "log", folder / "installed"
        self.datasets = folder / "datasets"
        shutil.copytree(ROOT / "scripts", self.project / "scripts")
        shutil.copy(ROOT / "Makefile", self.project)
        for made in (self.home, self.tools, self.installed / "opt"):
            made.mkdir(parents=True)
        self.log.touch()
        for tool in REAL_TOOLS.split():
            if path := shutil.which(tool):
                (self.tools / tool).symlink_to(path)
        self.fake("id", "echo 0")
        self.fake("uname", "echo Linux")

    def fake(self, name, body):
        """`name` is a tool's, or the whole path of a program."""
        path = self.tools / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)

    def fake_installer(self, name, first=""):
        self.fake(
            name,
            f"""{first}
            echo "{name} $*" >>'{self.log}'
            [ "$1" = "${{FAILING:-}}" ] && exit 100
            for word; do mkdir -p '{self.installed}/opt/'"$word"; done""",
        )

    def with_apt(self):
        self.fake_installer("apt-get")
        self.fake(
            "dpkg-query",
            f"""for package; do :; done
            [ -d '{self.installed}/opt/'"$package" ] || exit 1
            [ "$1" = -W ] && echo "${{PACKAGE_STATUS:-installed}}" && exit
            echo '{self.datasets}'; echo '{self.datasets}/train-images-idx3-ubyte.gz'""",
        )
        return self

    def with_homebrew(self):
        self.fake_installer("brew", f"""[ "$1" = --prefix ] && echo '{self.installed}' && exit""")
        return self

    def as_mac(self, processor):
        self.fake("uname", f'[ "$1" = -s ] && echo Darwin || echo {processor}')
        return self

    def remove(self, package):
        (self.installed / "opt" / package).rmdir()

    def take_calls(self):
        calls = [line.split() for line in self.log.read_text().splitlines()]
        self.log.write_text("")
        return calls

    def run(self, *command, **settings):
        environment = {"PATH": str(self.tools), "HOME": str(self.home)}
        if not settings.keys() & {"MNIST_URL", "HF_ENDPOINT"}:
            environment["OFFLINE"] = "1"
        return run(command, environment | settings, cwd=self.project)
