"""Reads the user's kubeconfig, and writes one that can reach only that cluster.

`pulumi refresh` and `destroy` run no program, so the provider itself must know its cluster. Its
kubeconfig names the server and holds no credential. For those it runs this module, which takes
them from the user's kubeconfig only if that leads to the same cluster.
"""

import base64
import datetime
import hashlib
import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import yaml
from kubernetes import client, config

from novapool.cloud.connections import CloudError, KubernetesConnection

_EXEC_API = "client.authentication.k8s.io/v1"
# The provider asks again after this, and so follows a token that is renewed.
_LIFETIME = datetime.timedelta(minutes=4)


def configuration(connection: KubernetesConnection) -> Any:
    loaders: Any = config
    settings = client.Configuration()
    options = {"context": connection.context, "client_configuration": settings}
    source = connection.kubeconfig or os.environ.get("KUBECONFIG")
    try:
        if source and _is_text(source):
            loaders.load_kube_config_from_dict(yaml.safe_load(source), **options)
        elif source or (Path.home() / ".kube/config").exists():
            loaders.load_kube_config(source, persist_config=False, **options)
        elif "KUBERNETES_SERVICE_HOST" in os.environ:
            loaders.load_incluster_config(settings)
        else:
            raise CloudError("no kubeconfig: set KUBECONFIG or the stack's kubernetes:kubeconfig")
    except (yaml.YAMLError, config.ConfigException, OSError, TypeError, ValueError) as error:
        # These errors can quote the kubeconfig, tokens included.
        which = f" with the context {connection.context!r}" if connection.context else ""
        raise CloudError(
            f"the kubeconfig is missing or cannot be used{which} ({type(error).__name__}); "
            "`kubectl get nodes` with the same file shows why"
        ) from None
    return settings


def _is_text(source: str) -> bool:
    return "\n" in source or source.lstrip().startswith("{")


def pinned(connection: KubernetesConnection, settings: Any) -> KubernetesConnection:
    """For the provider. `settings` is what the connection leads to now."""
    if connection.kubeconfig and _is_text(connection.kubeconfig):
        return connection
    cluster = {
        "server": settings.host,
        "certificate-authority-data": base64.b64encode(_authority(settings)).decode(),
        "insecure-skip-tls-verify": not settings.verify_ssl,
        "tls-server-name": settings.tls_server_name,
        # The shell's own proxy applies anyway, and is this machine's.
        "proxy-url": settings.proxy != client.Configuration().proxy and settings.proxy,
    }
    command, *first = _python()
    source = [connection.kubeconfig or "", connection.context or ""]
    helper = {
        "apiVersion": _EXEC_API,
        "command": command,
        "args": [*first, settings.host, _fingerprint(settings), *source],
        "interactiveMode": "Never",
    }
    text = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "site", "cluster": {k: v for k, v in cluster.items() if v}}],
        "users": [{"name": "site", "user": {"exec": helper}}],
        "contexts": [{"name": "site", "context": {"cluster": "site", "user": "site"}}],
        "current-context": "site",
    }
    return KubernetesConnection(kubeconfig=json.dumps(text))


def _python() -> list[str]:
    """The command that runs `main`, in the form that is most likely to work on other machines.

    The provider runs it in the project's folder, which is not the package's, and without the
    virtualenv that Pulumi has put first on our PATH.
    """
    python, script = Path(sys.executable), "novapool-kube-login"
    if python.is_relative_to(Path.cwd()) and not Path("PulumiPlugin.yaml").exists():
        return [str(python.relative_to(Path.cwd())), "-m", __name__]
    if shutil.which(script, path=os.pathsep.join(os.get_exec_path()[1:])):
        return [script]
    either = f'[ -x "$0" ] && exec "$0" -m {__name__} "$@"; exec {script} "$@"'
    return ["sh", "-c", either, str(python)]


def _authority(settings: Any) -> bytes:
    has_one = settings.ssl_ca_cert and settings.verify_ssl
    return Path(settings.ssl_ca_cert).read_bytes() if has_one else b""


def _fingerprint(settings: Any) -> str:
    authority = _authority(settings).strip()
    return hashlib.sha256(authority).hexdigest()[:16] if authority else ""


def credential(server: str, fingerprint: str, kubeconfig: str, context: str) -> dict[str, Any]:
    """Raises CloudError. A cluster is known by its address or, behind another, by its CA."""
    settings = configuration(
        KubernetesConnection(kubeconfig=kubeconfig or None, context=context or None)
    )
    if settings.host != server and not (fingerprint and fingerprint == _fingerprint(settings)):
        raise CloudError(
            f"this stack belongs to the cluster at {server}, but the kubeconfig leads to "
            f"{settings.host}; choose the stack's cluster with KUBECONFIG"
        )
    expiry = datetime.datetime.now(datetime.UTC) + _LIFETIME
    status = {"expirationTimestamp": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"}
    for header in settings.auth_settings().values():
        if header["value"]:
            status["token"] = header["value"].partition(" ")[2]
    if settings.cert_file:
        status["clientCertificateData"] = Path(settings.cert_file).read_text()
        status["clientKeyData"] = Path(settings.key_file).read_text()
    return {"apiVersion": _EXEC_API, "kind": "ExecCredential", "status": status}


def main() -> None:
    if len(sys.argv) != 5:
        sys.exit("novapool: Pulumi's Kubernetes provider runs this program; you need not")
    try:
        print(json.dumps(credential(*sys.argv[1:])))
    except CloudError as error:
        sys.exit(f"novapool: {error}")


if __name__ == "__main__":
    main()
