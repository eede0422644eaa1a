"""The Pulumi engines and provider plugins: official builds where they can be had, else our own."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from lab.environment import CHECKOUT, isolated
from lab.errors import LabError
from lab.tools import go
from lab.tools.cache import cache_directory, cached, run, say
from lab.tools.conda import conda_bin

ENGINES = {"pinned": "3.125.0", "current": "3.277.0"}
OPTIMISED = "LAB_OPTIMISED"
"""If this variable is set, plugins that must be built are optimised, as the official ones are."""


@dataclass(frozen=True)
class _Plugin:
    name: str
    version: str
    version_variable: str

    @property
    def folder(self) -> str:
        """What Pulumi calls the plugin's directory."""
        return f"resource-{self.name}-v{self.version}"

    @property
    def program(self) -> str:
        return f"pulumi-resource-{self.name}"


# The Python packages in requirements.txt ask for exactly these versions.
_PLUGINS = (
    _Plugin(
        "kubernetes",
        "4.25.0",
        "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version.Version",
    ),
    _Plugin("openstack", "5.4.0", "main.version"),
)


def default_engine() -> str:
    return os.environ.get("LAB_ENGINE") or "pinned"


def pulumi_bin(engine: str) -> Path:
    """The directory that holds the engine's `pulumi` and its Python language host."""
    if engine not in ENGINES:
        raise LabError(f"There is no engine {engine!r}; choose {' or '.join(ENGINES)}.")
    if engine == "current":
        return _built_engine()
    if not _build_only() and (found := shutil.which("pulumi")):
        own = Path(found).resolve()
        if not own.is_relative_to(cache_directory().resolve()):
            return Path(found).parent
    return _conda_engine()


def pulumi_plugins() -> dict[str, Path]:
    """Each plugin's program, by the name of its directory under PULUMI_HOME/plugins."""
    return {plugin.folder: _plugin(plugin) for plugin in _PLUGINS}


def _build_only() -> bool:
    choice = os.environ.get("LAB_PLUGINS", "")
    if choice not in ("", "build"):
        raise LabError(f"LAB_PLUGINS is {choice!r}; set it to 'build' or leave it unset.")
    return choice == "build"


def _conda_engine() -> Path:
    version = ENGINES["pinned"]

    def install(entry: Path) -> None:
        # Without the rest of the environment, whose Python and OpenSSL would shadow the user's.
        packages = [f"pulumi-core={version}", f"pulumi-sdk-python={version}"]
        programs = conda_bin(f"conda-pulumi-{version}", packages)
        entry.mkdir()
        for program in programs.glob("pulumi*"):
            shutil.copy2(program, entry)

    return cached(f"pulumi-{version}", f"installing Pulumi {version}", install)


def _built_engine() -> Path:
    version, module = ENGINES["current"], CHECKOUT / "lab/engine"

    def install(entry: Path) -> None:
        entry.mkdir()
        for helper in _conda_engine().glob("pulumi-*"):
            shutil.copy2(helper, entry)
        go.build(
            entry,
            module,
            "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi",
            entry / "pulumi",
            {"github.com/pulumi/pulumi/sdk/v3/go/common/version.Version": version},
        )

    key = f"pulumi-{version}-{go.module_digest(module)}"
    return cached(key, f"building Pulumi {version} (about 5 min, once)", install)


def _plugin(plugin: _Plugin) -> Path:
    module = CHECKOUT / "lab/plugins"
    optimised = bool(os.environ.get(OPTIMISED))
    key = f"{plugin.folder}-{go.module_digest(module)}{'-optimised' * optimised}"
    if not _build_only():
        home = Path(os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi")
        if (installed := home / "plugins" / plugin.folder / plugin.program).exists():
            return installed.resolve()
        # A build in the cache means that the download has been given up on before.
        if not (cache_directory() / key / plugin.program).exists():
            try:
                return _downloaded_plugin(plugin)
            except LabError as error:
                say(f"{error}\nThe plugin could not be downloaded, so it is built instead.")

    def install(entry: Path) -> None:
        entry.mkdir()
        values = {plugin.version_variable: plugin.version}
        go.build(
            entry, module, f"./{plugin.name}", entry / plugin.program, values, optimised=optimised
        )

    minutes = 14 if optimised else 12
    doing = f"building Pulumi's {plugin.name} plugin (the two take {minutes} min on 2 cores, once)"
    return cached(key, doing, install) / plugin.program


def _downloaded_plugin(plugin: _Plugin) -> Path:
    def install(entry: Path) -> None:
        entry.mkdir()
        pulumi = pulumi_bin("pinned") / "pulumi"
        run(
            entry,
            [pulumi, "plugin", "install", "resource", plugin.name, plugin.version],
            cwd=entry,
            environment=isolated() | {"PULUMI_HOME": str(entry), "PULUMI_SKIP_UPDATE_CHECK": "1"},
            minutes=10,
        )

    home = cached(plugin.folder, f"downloading Pulumi's {plugin.name} plugin", install)
    return home / "plugins" / plugin.folder / plugin.program
