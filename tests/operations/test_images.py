"""Tags that move, and guests that stay behind on an earlier image or an earlier kind of pod."""

import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from novapool.operations.drain import Drainer
from novapool.operations.rollout import Rollout, RolloutOptions
from novapool.render import render_libvirt
from novapool.snapshot import domains, profile_of
from novapool.snapshot.pods import PodImage, daemon_pods
from novapool.snapshot.survey import running_as
from tests.cloud.deployed import Cluster, findings_before_up, node
from tests.cloud.hosts import domain
from tests.cloud.site import DOMAIN, Cloud
from tests.fleets import plan_of
from tests.plan.hardware import running

TAG = "registry.example:5000/libvirt:2025.1"
ONE, TWO = (f"sha256:{each * 64}" for each in "12")


PODS = "/api/v1/namespaces/novapool/pods"


def running_pods(*ids, image=TAG):
    spec = {"containers": [{"name": "libvirt", "image": image}]}
    statuses = ([{"name": "libvirt", "imageID": each}] for each in ids)
    return Cluster({PODS: [{"spec": spec, "status": {"containerStatuses": s}} for s in statuses]})


def refusals(cluster, new=("a",), image=TAG):
    plan = plan_of({"a": running("icelake")}, kubernetes={"images": {"libvirt": image}})
    cluster.objects["/api/v1/nodes"] = [node(name) for name in new]
    return findings_before_up(plan, "image-drift", cluster)


def test_a_new_host_is_refused_a_tag_and_the_printed_line_lets_it_in():
    cluster = running_pods(*(f"registry.example:5000/libvirt@{each}" for each in (ONE, TWO, TWO)))

    (finding,) = refusals(cluster)

    assert (finding.severity, finding.hosts) == ("error", ("a",))
    assert f"`libvirt: {TAG}@{TWO}`" in finding.remedy
    assert refusals(cluster, image=f"{TAG}@{TWO}") == []
    assert refusals(cluster, new=()) == []
    assert cluster.asked.count(PODS) == 1


@pytest.mark.parametrize(
    "cluster",
    [
        running_pods(),
        running_pods("", ONE, f"docker.io/library/import-2026-01-31@{ONE}"),
        running_pods(f"libvirt@{ONE}", image="libvirt:earlier"),
    ],
)
def test_nothing_is_refused_where_no_digest_of_that_tag_is_known(cluster):
    assert refusals(cluster) == []


@pytest.fixture
def cloud():
    return Cloud()


def findings(cloud, rule):
    return [each for each in cloud.status(None).findings if each.rule == rule]


def test_status_names_one_tag_under_two_digests(cloud):
    cloud.libvirts = {name: {"image": PodImage(TAG, ONE)} for name in "ab"}
    assert findings(cloud, "image-mixed") == []

    cloud.libvirts["b"] = {"image": PodImage(TAG, TWO)}
    (finding,) = findings(cloud, "image-mixed")
    assert f"{ONE} on a; {TWO} on b" in finding.message


@pytest.mark.parametrize(
    ("user", "older", "found"),
    [
        (42427, False, []),
        (None, False, []),
        (42436, False, ["guest-unconfined"]),
        (42427, True, ["guest-image-older"]),
    ],
)
def test_status_names_guests_that_earlier_pods_started(cloud, user, older, found):
    cloud.domain = replace(DOMAIN, user=user, from_older_image=older)

    about = [each for each in cloud.status(None).findings if each.rule.startswith("guest-")]

    assert [each.rule for each in about] == found
    assert all("web (1)" in each.message and "live-migrate" in each.remedy for each in about)


def test_the_script_tells_a_process_whose_program_is_another_file_now(tmp_path):
    program = tmp_path / "qemu"
    shutil.copy2(shutil.which("sh"), program)
    (tmp_path / "driver.pid").write_text(str(os.getpid()))
    (tmp_path / "gone.pid").write_text("99999999")

    def seen():
        script = f"run={tmp_path}\n{domains.PROCESSES}"
        output = subprocess.check_output(["sh", "-ec", script], text=True)
        found = domains.parse(domain("1") + output)["1"]
        return found.user, found.from_older_image

    command = [program, "-c", "read line", "-uuid", "1", "-S"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as qemu:
        (tmp_path / "instance-1.pid").write_text(str(qemu.pid))
        assert seen() == (os.getuid(), False)
        program.unlink()
        assert seen() == (os.getuid(), True)
        shutil.copy2(shutil.which("sh"), program)
        assert seen() == (os.getuid(), True)
    assert seen() == (None, False)


def rolled(cloud, **options):
    return cloud.run(
        lambda run: Rollout(Drainer(run, seconds=1), RolloutOptions(1, **options)).carry_out()
    )


@pytest.mark.parametrize(
    ("new", "warned"),
    [(TAG, False), (f"{TAG}@{ONE}", False), (f"{TAG}@{TWO}", True), ("libvirt:next", True)],
)
def test_a_plain_rollout_to_another_image_says_so_first(cloud, capsys, new, warned):
    cloud.pods["libvirt"] = replace(cloud.pods["libvirt"], image=PodImage(TAG, ONE), next_image=new)

    run = rolled(cloud)

    assert [(f.rule, f.hosts) for f in run.findings] == [("guest-image-older", ("a",))] * warned
    assert ("guest-image-older" in capsys.readouterr().out.partition("wave 1")[0]) == warned


@pytest.mark.parametrize("own", ["a", "b"])
def test_drain_tries_no_migration_between_the_two_kinds_of_certificate(cloud, own):
    cloud.libvirts = {own: {"own_certificate": True}}

    run = cloud.drain()

    assert ([each.rule for each in run.findings], cloud.record) == (["no-destination"], None)
    assert "`novapool rollout` without `--drain`" in run.findings[0].message


def test_the_pods_and_not_the_fleet_file_say_which_certificate_qemu_has(cloud):
    """The file says `own`, and pods from before it still exchange guests with anyone's."""
    cloud.libvirts = {"b": {"own_certificate": True}}

    profiles = [profile_of(cloud.plan, n, running_as(h), None) for n, h in cloud.hosts().items()]

    assert [each.kind.own_qemu_ca for each in profiles] == [False, True]


def test_the_kind_of_certificate_is_read_from_the_rendered_pods(cloud):
    def rendered(kind):
        plan = plan_of({"a": running("icelake")}, libvirt={"qemu_certificate": kind})
        return render_libvirt(plan).daemon_set

    daemon_set, pod = rendered("own"), rendered("node")["spec"]["template"]
    daemon_set["metadata"]["uid"] = "u"
    pod["metadata"] |= {"name": "p", "uid": "p", "ownerReferences": [{"uid": "u"}]}
    pod["metadata"]["labels"]["controller-revision-hash"] = "old"
    pod["spec"]["nodeName"] = "a"

    found = daemon_pods(daemon_set, [], [pod], ["a"])["a"]

    assert (found.own_certificate, found.next_own_certificate) == (False, True)


def test_a_rollout_to_the_other_kind_of_certificate_goes_only_without_draining(cloud):
    cloud.pods["libvirt"] = replace(cloud.pods["libvirt"], next_own_certificate=True)
    before = cloud.hosts()

    (finding,) = rolled(cloud, drain=True).findings

    assert (finding.rule, cloud.hosts(), cloud.record) == ("rollout-refused", before, None)
    assert "without `--drain`" in finding.remedy
    assert (rolled(cloud).findings, cloud.pods["libvirt"].uid) == ([], "new")
