"""Lets Nova start its privileged helper through sudo, and tries that sudo works for its user."""

from __future__ import annotations

import shutil
import subprocess

from .child import as_nova
from .pod import Failure, Pod


def run(pod: Pod) -> None:
    path = pod.search_path()
    sudo, helper, true = (shutil.which(n, path=path) for n in ("sudo", "privsep-helper", "true"))
    if not (sudo and helper and true):
        raise Failure("the image must have sudo, privsep-helper and coreutils on its PATH")
    # Not every image ships a rule. PAM's check of the account runs unix_chkpwd, which a node's
    # AppArmor profile can break, and has nothing to decide for a service's user.
    rules = (
        f'Defaults:{pod.user_name} !requiretty, !pam_acct_mgmt, secure_path="{path}"\n'
        f"{pod.user_name} ALL = (root) NOPASSWD: {helper}, {true}\n"
    )
    # sudo reads the folder in alphabetical order, and the last secure_path wins.
    pod.write("/etc/sudoers.d/zz-novapool", rules, 0o440)
    late = "sudo does not answer; check that this node can resolve its own name"
    pod.retry(lambda: as_nova(pod, lambda: _try(pod, [sudo, "-n", true]), 90, late), 0)


def _try(pod: Pod, command: list[str]) -> None:
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if not result.returncode:
        return
    said = " ".join(result.stderr.split())
    remedy = "the image's sudo must be setuid root and read /etc/sudoers.d"
    if "PAM" in said:
        remedy = (
            "on Ubuntu nodes the AppArmor profile unix-chkpwd does this to other distributions' "
            "images; unload it (`apparmor_parser -R /etc/apparmor.d/unix-chkpwd`, and link it "
            "into /etc/apparmor.d/disable), or use an Ubuntu image"
        )
    raise Failure(f"sudo does not work for {pod.user_name} ({said}); {remedy}")
