"""How a new project installs this very novapool, which no package index has."""

import base64
import hashlib
import io
import json
import zipfile
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit

_PACKAGE = Path(__file__).parents[2]
# Each asks for the Pulumi plugin of its own version, so a project must not drift between them.
_PROVIDERS = ("pulumi-kubernetes", "pulumi-openstack")


def requirement_files(given: str | None) -> dict[str, bytes]:
    """requirements.txt, and the wheel that it names if the package has no lasting address."""
    own, files = metadata.distribution("novapool"), {}
    if given or (given := _repository(own.read_text("direct_url.json"))):
        line = f"novapool[policy] @ {given}"
    else:
        path = f"vendor/novapool-{own.version}-py3-none-any.whl"
        files[path], line = _wheel(own), f"./{path}[policy]"
    lines = [line, *(f"{name}=={metadata.version(name)}" for name in _PROVIDERS), ""]
    return {"requirements.txt": "\n".join(lines).encode(), **files}


def _repository(direct_url: str | None) -> str | None:
    """The commit that was installed, if other machines can reach it too."""
    origin = json.loads(direct_url or "{}")
    url = urlsplit(origin.get("url", ""))
    if "vcs_info" not in origin or url.scheme == "file":
        return None
    if url.scheme != "ssh":  # There the user is `git`; elsewhere it may be a token.
        url = url._replace(netloc=url.netloc.rpartition("@")[2])
    folder = f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
    return f"{origin['vcs_info']['vcs']}+{url.geturl()}@{origin['vcs_info']['commit_id']}{folder}"


def _wheel(own: metadata.Distribution) -> bytes:
    """Packs the installed files again: the wheel or clone that they came from may be gone."""
    info = f"novapool-{own.version}.dist-info"
    files = {
        path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes()
        for path in sorted(_PACKAGE.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    for name in ("METADATA", "WHEEL", "entry_points.txt"):
        files[f"{info}/{name}"] = (own.read_text(name) or "").encode()
    record = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)  # Without today's date, so that equal files pack equally.
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
