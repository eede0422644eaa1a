"""Lets Nova start its privileged helper through sudo. Not every image ships a rule for that."""

from __future__ import annotations

import shutil

from .pod import Failure, Pod


def run(pod: Pod) -> None:
    path = pod.search_path()
    helper = shutil.which("privsep-helper", path=path)
    if not helper or not shutil.which("sudo", path=path):
        raise Failure("the image must have sudo and privsep-helper on its PATH")
    rules = (
        f'Defaults:{pod.user_name} !requiretty, secure_path="{path}"\n'
        f"{pod.user_name} ALL = (root) NOPASSWD: {helper}\n"
    )
    # sudo reads the folder in alphabetical order, and the last secure_path wins.
    pod.write("/etc/sudoers.d/zz-novapool", rules, 0o440)
