"""The provider's kubeconfig, and the program that gives it credentials. Neither uses a network."""

import base64
import json
import os
import subprocess
import sys

import pytest
import yaml

from novapool.cloud.connections import CloudError, KubernetesConnection
from novapool.cloud.kubeconfig import configuration, main, pinned

HERE, TUNNEL = "https://here.invalid:6443", "https://tunnel.invalid:16443"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


CERTIFICATE = {"client-certificate-data": encoded("my cert"), "client-key-data": encoded("my key")}


def kubeconfig(server=HERE, authority=None, user=None, **cluster):
    cluster |= {"certificate-authority-data": encoded(authority)} if authority else {}
    return {
        "clusters": [{"name": "c", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "u", "user": user or {"token": "Tk9-secret"}}],
        "contexts": [{"name": "ours", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "ours",
    }


@pytest.fixture
def shell(bare_shell, tmp_path, monkeypatch):
    """Points KUBECONFIG at a file with this content."""

    def choose(content):
        (tmp_path / "config").write_text(yaml.safe_dump(content))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))

    return choose


def pin(**given):
    connection = KubernetesConnection(**given)
    return json.loads(pinned(connection, configuration(connection)).kubeconfig)


@pytest.fixture
def log_in(monkeypatch, capsys):
    """Runs the program with the arguments that the provider would give it."""

    def run(provider_config):
        arguments = provider_config["users"][0]["user"]["exec"]["args"]
        monkeypatch.setattr(sys, "argv", ["novapool-kube-login", *arguments[-4:]])
        main()
        answer = json.loads(capsys.readouterr().out)
        assert answer["kind"] == "ExecCredential"
        assert answer["status"].pop("expirationTimestamp")
        return answer["status"]

    return run


def test_the_pinned_kubeconfig_names_the_cluster_and_holds_no_credential(shell):
    user = {"token": "Tk9-secret", **CERTIFICATE}
    shell(kubeconfig(HERE, "our CA", user, **{"tls-server-name": "api"}))
    found = pin()

    assert found["clusters"][0]["cluster"] == {
        "server": HERE,
        "certificate-authority-data": encoded("our CA"),
        "tls-server-name": "api",
    }
    assert list(found["users"][0]["user"]) == ["exec"]
    assert [each for each in (*user.values(), "my key") if each in json.dumps(found)] == []

    shell(kubeconfig(HERE, "our CA", {"token": "renewed"}, **{"tls-server-name": "api"}))
    assert pin() == found


def program(path, says):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho {says}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("runs_in", "venv"),
    [("project", "project/.venv"), ("project", "shared venv"), ("package", "package/.venv")],
)
def test_the_provider_finds_novapool_without_our_folder_or_path(
    shell, tmp_path, monkeypatch, runs_in, venv
):
    for folder in ("project", "package"):
        (tmp_path / folder).mkdir()
    (tmp_path / "package/PulumiPlugin.yaml").touch()
    python = tmp_path / venv / "bin/python"
    for each in (python, python.with_name("novapool-kube-login")):
        program(each, "ours")
    shell(kubeconfig())
    monkeypatch.chdir(tmp_path / runs_in)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setenv("PATH", f"{python.parent}:{os.defpath}")
    helper = pin()["users"][0]["user"]["exec"]

    def answer():
        command, path = [helper["command"], *helper["args"]], f"{tmp_path}/bin:{os.defpath}"
        return subprocess.check_output(command, cwd=tmp_path / "project", env={"PATH": path})

    assert answer() == b"ours\n"
    if not venv.startswith("project"):
        python.unlink()
        program(tmp_path / "bin/novapool-kube-login", "elsewhere")
        assert answer() == b"elsewhere\n"


def test_a_kubeconfig_that_the_stack_itself_holds_is_passed_on():
    assert pin(kubeconfig=json.dumps(kubeconfig())) == kubeconfig()


@pytest.mark.parametrize("address", [HERE, TUNNEL])
@pytest.mark.parametrize(
    ("user", "given"),
    [
        ({"token": "a colleague's"}, {"token": "a colleague's"}),
        (CERTIFICATE, {"clientCertificateData": "my cert", "clientKeyData": "my key"}),
    ],
    ids=["token", "certificate"],
)
def test_the_same_cluster_gets_the_shells_present_credential(shell, log_in, address, user, given):
    shell(kubeconfig(HERE, "our CA"))
    found = pin()
    shell(kubeconfig(address, "our CA\n", user))
    assert log_in(found) == given


@pytest.mark.parametrize(
    ("ours", "theirs"), [("our CA", "their CA"), ("our CA", None), (None, None)]
)
def test_another_cluster_is_refused(shell, log_in, capsys, ours, theirs):
    shell(kubeconfig(HERE, ours))
    found = pin()
    shell(kubeconfig(TUNNEL, theirs))

    with pytest.raises(SystemExit, match=f"the cluster at {HERE}, but .* leads to {TUNNEL}"):
        log_in(found)

    assert capsys.readouterr().out == ""


def test_the_stacks_own_file_and_context_win_over_the_shells(shell, log_in, tmp_path):
    file = tmp_path / "own"
    file.write_text(yaml.safe_dump(kubeconfig() | {"current-context": "another"}))
    shell(kubeconfig(TUNNEL, user={"token": "theirs"}))
    assert log_in(pin(kubeconfig=str(file), context="ours")) == {"token": "Tk9-secret"}


def test_a_broken_kubeconfig_is_not_quoted():
    with pytest.raises(CloudError, match="cannot be used") as caught:
        configuration(KubernetesConnection(kubeconfig="users:\n- token: [Tk9-secret\n"))
    assert "Tk9" not in str(caught.value)
