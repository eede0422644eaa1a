"""A lab's own PULUMI_HOME, and the settings that keep Pulumi on this machine."""

from contextlib import suppress
from pathlib import Path

from lab import tools

PASSPHRASE = "novapool-lab"


def pulumi_settings(home: Path, state: Path) -> dict[str, str]:
    """Create both directories, with the plugins in the first, and return the PULUMI_* variables."""
    state.mkdir(parents=True, exist_ok=True)
    for folder, program in tools.pulumi_plugins().items():
        # Pulumi passes over a plugin directory that is itself a link.
        link = home / "plugins" / folder / program.name
        link.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(program)
    return {
        "PULUMI_HOME": str(home),
        # The `.attrs` files are not written in one step, so a killed `up` can leave an empty one.
        "PULUMI_BACKEND_URL": f"file://{state}?metadata=skip",
        "PULUMI_CONFIG_PASSPHRASE": PASSPHRASE,
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
    }
