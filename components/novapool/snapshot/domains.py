"""The guests that a host's libvirt runs, and the CPUs that they really carry."""

import re
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from novapool.cpu import CpuInputError, GuestCpu, HostCpu
from novapool.cpu.description import libvirt_vendor
from novapool.cpu.files import parse_xml
from novapool.cpu.flags import DROPPED_FROM_MODELS, listing, names, vmx_details
from novapool.cpu.profile import guest_flags
from novapool.fleet.hosts import SecurityDriver
from novapool.snapshot.readings import security_driver

# libvirt escapes `<` in text, so no server's name can hold this.
_BREAK = "<!--novapool-->\n"

# For each QEMU: its guest, its user, its program, and the file of that name in this container.
# Every mount of an image has a device of its own, but a layer's files keep their inodes.
PROCESSES = r"""
for file in "$run"/*.pid; do (
  process=/proc/$(cat "$file") &&
  guest=$(tr '\0' '\n' <"$process/cmdline" | sed -n '/^-uuid$/{n;p;q;}') &&
  user=$(sed -n 's/^Uid:[^0-9]*\([0-9]*\).*/\1/p' "$process/status") || exit 0
  if runs=$(stat -Lc %i:%s:%Y "$process/exe") && path=$(readlink "$process/exe"); then
    has=$(stat -Lc %i:%s:%Y "${path% (deleted)}") || has=none
  else
    runs=unread has=unread
  fi
  echo "<!--process $guest $user $runs $has-->"
) 2>/dev/null; done
"""

_PROCESS = re.compile(r"<!--process (\S*) (\d*) (\S+) (\S+)-->\n")

# A guest may stop between the list and its turn. Any other failure must not read as "no guest".
SCRIPT = f"""
export LIBVIRT_DEFAULT_URI=qemu:///system
guests=$(virsh list --uuid)
for guest in $guests; do
  if now=$(virsh dumpxml $guest) && start=$(virsh dumpxml --migratable $guest); then
    printf '%s\\n{_BREAK}' "$now" "$start"
  else
    left=$(virsh list --uuid)
    case $left in *$guest*) exit 1;; esac
  fi
done
run=/run/libvirt/qemu
{PROCESSES}"""

# QEMU derives these from the guest's topology. No host lists them among what it offers.
_TOPOLOGY = ("ht", "topoext", "cmp_legacy")


@dataclass(frozen=True)
class Domain:
    cpu: GuestCpu | None
    """What QEMU gives it now, and a destination must give it too. None if the XML does not say."""
    started_with: GuestCpu | None
    """What libvirt asked QEMU for. Under host-model, that is the host's model at the time."""
    vendor: str | None
    """Only host-model puts one in."""
    machine_type: str
    user: int | None = None
    """Its QEMU's uid. None if the process was not found."""
    from_older_image: bool = False
    """Its QEMU is not the one in the container that was asked."""
    security_driver: SecurityDriver = "none"

    @property
    def mode(self) -> str | None:
        if self.vendor:
            return "host-model"
        return self.started_with.mode if self.started_with else None

    def __str__(self) -> str:
        if self.vendor and self.started_with:
            return f"host-model ({self.started_with.models[0]})"
        return str(self.started_with or "an unknown CPU")


def parse(output: str) -> dict[str, Domain]:
    """From what SCRIPT prints, by the servers' ids. Raises CpuInputError."""
    listed = _PROCESS.findall(output)
    processes = {guest: (int(user), runs != has) for guest, user, runs, has in listed if user}
    *parts, rest = _PROCESS.sub("", output).split(_BREAK)
    if rest.strip() or len(parts) % 2:
        raise CpuInputError("virsh's output is cut short")
    documents = [parse_xml(part.strip()) for part in parts]
    found = {}
    for now, start in zip(documents[::2], documents[1::2], strict=True):
        kind, guest = now.find("os/type"), now.findtext("uuid", "")
        labels = [label for label in now.findall("seclabel") if label.get("type") != "none"]
        user, is_older = processes.get(guest, (None, False))
        found[guest] = Domain(
            _cpu(now),
            _cpu(start),
            libvirt_vendor(now.findtext("cpu/vendor")) if _cpu(now) else None,
            "" if kind is None else kind.get("machine", ""),
            user,
            is_older,
            security_driver([label.get("model") for label in labels]),
        )
    return found


def _cpu(domain: Element) -> GuestCpu | None:
    cpu = domain.find("cpu")
    if cpu is None:
        return None
    flags = tuple(
        ("+" if feature.get("policy", "require") in ("require", "force") else "-") + name
        for feature in cpu.findall("feature")
        if (name := feature.get("name")) and name not in _TOPOLOGY
    )
    mode, model = cpu.get("mode", "custom"), cpu.findtext("model")
    if mode == "host-passthrough":
        return GuestCpu(mode, (), flags)
    return GuestCpu(mode, (model,), flags) if mode == "custom" and model else None


def difference(domain: Domain, setting: GuestCpu, host: HostCpu | None) -> str | None:
    """How a guest's CPU differs from the one that a hard reboot would give it, if it does."""
    had = domain.started_with
    if had is None:
        return None
    models = [model.lower() for model in setting.models]
    if domain.mode != setting.mode or (models and had.models[0].lower() not in models):
        return f"{domain} instead of {setting}"
    if setting.mode == "host-passthrough":
        same = (had.required, had.disabled) == (setting.required, setting.disabled)
        return None if same else f"{domain} instead of {setting}"
    if host is None or (setting.mode == "host-model" and not host.host_model):
        return None
    wanted = GuestCpu(setting.mode, had.models if models else (), setting.extra_flags)
    old, new = (guest_flags(cpu, host.catalogues, host) for cpu in (had, wanted))
    # libvirt edits these by itself.
    ignored = DROPPED_FROM_MODELS & ~(setting.required | setting.disabled)
    ignored |= vmx_details(old.sure | new.sure)
    masks = {"without": new.sure & ~old.possible, "with": old.sure & ~new.possible}
    changes = [
        f"{word} {listing(flags)}"
        for word, mask in masks.items()
        if (flags := [name for name in names(mask & ~ignored) if name not in _TOPOLOGY])
    ]
    return f"{had.models[0] if models else domain} {' and '.join(changes)}" if changes else None
