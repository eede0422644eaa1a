"""Write the list of Nova's options, from every supported release as installed from PyPI.

python -m scripts.generate_nova_options
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from lab.environment import CHECKOUT
from lab.tools import openstack_python, zed_python
from lab.tools.python import environment, old_python
from novapool.fleet.releases import RELEASES

TARGET = CHECKOUT / "components/novapool/fleet/nova_options/options.json"

# Between the lab's two: a series' last Nova, with the libraries of the day after its first.
_BETWEEN = {
    27: ("27.5.1", "2023-03-23"),
    28: ("28.3.1", "2023-10-05"),
    29: ("29.4.0", "2024-04-04"),
    30: ("30.3.0", "2024-10-03"),
    31: ("31.3.1", "2025-04-03"),
    32: ("32.2.1", "2025-10-02"),
    33: ("33.0.2", "2026-04-02"),
}


def interpreter(nova: int) -> Path:
    if nova == RELEASES[0].nova:
        return zed_python()
    if nova == RELEASES[-1].nova:
        return openstack_python()
    version, day = _BETWEEN[nova]
    packages = [f"nova=={version}", "osprofiler"]
    age = [f"--exclude-newer={day}", "--exclude-newer-package=nova=false"]
    python = old_python() if nova < 32 else Path(sys.executable)
    return environment(f"nova-{version}-of-{day}", f"Nova {version}", python, packages + age)


def dump(nova: int) -> Any:
    command = [interpreter(nova), "-I", CHECKOUT / "lab/hosted/option_dump.py"]
    found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    if not found["packages"]["nova"].startswith(f"{nova}."):
        sys.exit(f"the lab has Nova {found['packages']['nova']}, not {nova}")
    return found


def data_text(dumps: dict[int, Any]) -> str:
    """One line for each option and run of releases in which it stays the same."""
    rows: dict[tuple[str, str], list[list[Any]]] = {}
    for nova, found in sorted(dumps.items()):
        for section, options in found["sections"].items():
            for name, option in options.items():
                runs = rows.setdefault((section, name), [])
                if runs and runs[-1][3:] == [nova - 1, option]:
                    runs[-1][3] = nova
                else:
                    runs.append([section, name, nova, nova, option])
    head = {
        "source": "The option registries of OpenStack Nova and of the libraries in `packages`",
        "licence": "Apache-2.0, as its sources; see LICENSE in this folder",
        "generated_by": "scripts/generate_nova_options.py; do not edit",
        "columns": ["section", "name", "first Nova", "last Nova", "option"],
    }
    packages = (f'"{nova}": {_compact(found["packages"])}' for nova, found in sorted(dumps.items()))
    options = (_compact(run) for key in sorted(rows) for run in rows[key])
    lines = [f"{json.dumps(key)}: {json.dumps(value)}," for key, value in head.items()]
    lines += ['"packages": {', ",\n".join(packages), "},", '"options": [', ",\n".join(options), "]"]
    return "\n".join(["{", *lines, "}", ""])


def _compact(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


if __name__ == "__main__":
    TARGET.write_text(data_text({each.nova: dump(each.nova) for each in RELEASES}), "utf-8")
    print(TARGET)
