"""cert-manager in a lab's cluster: its kinds of object, and its controllers without the webhook."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from lab import environment
from lab.cluster.api import Api, Object
from lab.processes import Processes
from lab.tools.cert_manager import cert_manager_program
from lab.waiting import wait_until

_NAME = "cert-manager"
_GROUP = "cert-manager.io"
_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_KINDS = ("Certificate", "CertificateRequest", "Issuer", "ClusterIssuer")


@contextmanager
def cert_manager_kinds(lab_directory: Path) -> Iterator[None]:
    """The API takes cert-manager's objects, with any content. At the end they are all deleted."""
    api = Api(lab_directory / "kubernetes")
    try:
        for kind in _KINDS:
            api.call("POST", _DEFINITIONS, _definition(kind), tolerate=[409])
            listed = partial(api.answers, f"/apis/{_GROUP}/v1/{kind.lower()}s")
            wait_until(listed, f"the kind {kind}", 120)
        yield
    finally:
        for kind in _KINDS:
            api.call("DELETE", f"{_DEFINITIONS}/{kind.lower()}s.{_GROUP}", tolerate=[404])
        wait_until(lambda: not api.answers(f"/apis/{_GROUP}/v1"), "the kinds to go", 120)


@contextmanager
def cert_manager_running(lab_directory: Path) -> Iterator[None]:
    processes, folder = Processes(lab_directory), lab_directory / "kubernetes"
    settings = environment.isolated() | {"KUBECONFIG": str(folder / "kubeconfig")}
    processes.start(_NAME, [cert_manager_program()], folder, settings)
    try:
        yield
    finally:
        processes.stop(_NAME)


def _definition(kind: str) -> Object:
    plural = f"{kind.lower()}s"
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "metadata": {"name": f"{plural}.{_GROUP}"},
        "spec": {
            "group": _GROUP,
            "scope": "Cluster" if kind == "ClusterIssuer" else "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": anything}}],
        },
    }
