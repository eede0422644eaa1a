"""A volume of the lab's Cinder."""

from contextlib import contextmanager

from tests.nodes.patience import eventually


def status(lab, volume_id):
    return _cinder(lab, "GET", f"/{volume_id}").json()["volume"]["status"]


@contextmanager
def volume(lab):
    """Yields the id of an empty volume. It must be detached again by the end."""
    eventually(
        lambda: _cinder(lab, "GET", "", "scheduler-stats/get_pools").json()["pools"], "Cinder"
    )
    volume_id = _cinder(lab, "POST", "", json={"volume": {"size": 1}}).json()["volume"]["id"]
    eventually(lambda: status(lab, volume_id) != "creating", "the volume")
    assert status(lab, volume_id) == "available"
    yield volume_id
    eventually(lambda: status(lab, volume_id) == "available", "the volume to be detached")
    _cinder(lab, "DELETE", f"/{volume_id}")


def _cinder(lab, method, path, collection="volumes", **options):
    with lab.openstack() as cloud:
        url = f"{cloud.endpoint_for('block-storage')}/{collection}{path}"
        return cloud.session.request(url, method, **options)
