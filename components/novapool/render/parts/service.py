"""The parts that make up nova-compute itself: its identity, its libvirt and its options."""

from collections.abc import Iterator

from novapool.base.data import grouped, nested
from novapool.fleet import Fleet
from novapool.fleet.features.feature import Context, HostAddress, Lines, PodFile, Value
from novapool.fleet.nova_options import normal, registry
from novapool.fleet.nova_options.written import FromSecret, PoolInputs, owner_of, presets, written
from novapool.fleet.raw_conf import Place, place_of, raw_options
from novapool.fleet.settings import Settings
from novapool.node import layout
from novapool.plan import PoolPlan
from novapool.render.objects import from_node, hypervisor_mounts
from novapool.render.parts import NodeStep, Part, address_step, step


def service(fleet: Fleet, pool: PoolPlan) -> Part:
    """nova-compute as a process: its state on the node and its privileged helper."""
    return Part(start=[step("state"), step("privsep")])


def identity(fleet: Fleet, pool: PoolPlan) -> Part:
    """The host's name, UUID and traits, which the pod reads from its Node."""
    api_server = fleet.spec.kubernetes.api_server
    return Part(
        prepare=[step("identity", pool_trait=pool.trait, api_server=api_server)],
        start=[step("compute_id")],
    )


def hypervisor(fleet: Fleet, pool: PoolPlan) -> Part:
    """The way to the node's libvirt."""
    kvm = pool.settings.virt_type == "kvm"
    return Part(
        # Nova reads from the cgroup tree whether guests' CPU shares can be set.
        mounts=[*hypervisor_mounts(), from_node("/sys/fs/cgroup", "Directory", read_only=True)],
        start=[
            step("announce", issued=bool(fleet.spec.libvirt.certificates.cert_manager)),
            step("hypervisor", kvm=kvm, seconds=300),
        ],
        ready=[step("hypervisor", kvm=kvm, seconds=0)],
    )


def guest_defaults(fleet: Fleet, pool: PoolPlan) -> Part:
    """Values for features' unset settings, where Nova's own default serves guests badly."""
    settings, vtpm = pool.settings, pool.settings.vtpm
    stated = {"swtpm_user": vtpm.user, "swtpm_group": vtpm.group} if vtpm.enabled else {}
    libvirt = {name: layout.SWTPM_USER for name, value in stated.items() if not value}
    unstated = settings.host_boot.resume_guests is None
    account = step("account", name=layout.SWTPM_USER, number=layout.SWTPM_ID)
    return Part(
        options={
            "DEFAULT": {"resume_guests_state_on_host_boot": True} if unstated else {},
            "libvirt": libvirt,
        },
        start=[account] if vtpm.enabled else [],
    )


def nova_conf(fleet: Fleet, pool: PoolPlan) -> Part:
    """The options of the basic settings and the control plane, and those of `nova_conf`."""
    settings = pool.settings
    inputs = PoolInputs(
        settings,
        fleet.spec.control_plane,
        pool.guest,
        fleet.release.nova,
        libvirt_tls=fleet.spec.libvirt.transport == "tls",
        state_folder=layout.STATE,
        providers_folder=layout.PROVIDERS,
        files_folder=layout.FROZEN,
        own_ca_file=f"{layout.CONTROL_PLANE_CA}/ca.crt",
        system_ca_file=layout.SYSTEM_CA,
    )
    values = written(inputs)
    if raw := dict(_raw_values(settings, inputs.nova)):
        given = {registry(inputs.nova).current(normal(place)) for place in raw}
        replaced = given & presets(settings)
        values = {place: value for place, value in values.items() if place not in replaced} | raw

    secrets = {place: value for place, value in values.items() if isinstance(value, FromSecret)}
    plain = {at: v for at, v in values.items() if not isinstance(v, FromSecret | HostAddress)}
    addresses = grouped(place for place, value in values.items() if isinstance(value, HostAddress))
    interface = settings.live_migration_interface
    resolve = address_step(settings, "live_migration_interface", interface, addresses)
    return Part(options=nested(plain), secret_options=secrets, prepare=[resolve])


def _raw_values(settings: Settings, nova: int) -> Iterator[tuple[Place, Value | FromSecret]]:
    """`impact` also renders plans that have errors, so what may not be set is left out."""
    for place, value in raw_options(settings.nova_conf):
        if owner_of(registry(nova), place, settings):
            continue
        if isinstance(value, dict):
            yield place, FromSecret(value["secret"])
        elif isinstance(value, str):
            yield place, value
        else:
            yield place, Lines(value) if registry(nova).repeats(place) else ",".join(value)


def optional_features(fleet: Fleet, pool: PoolPlan) -> Part:
    """The optional features of novapool.fleet.features that the pool has set."""
    context = Context(pool.settings, fleet.release.nova)
    options, files, steps, addresses = {}, {}, list[NodeStep](), []
    interface = pool.settings.console_interface
    for _, feature in pool.settings.set_features():
        steps += feature.steps()
        for name, value in feature.options(context).items():
            if isinstance(value, PodFile):
                files[value.name] = value.text
                value = f"{layout.FROZEN}/{value.name}"
            if interface and isinstance(value, HostAddress):
                addresses.append(place_of(name))
            elif value is not None:
                options[place_of(name)] = value
    if addresses:
        steps.append(
            address_step(pool.settings, "console_interface", interface, grouped(addresses))
        )
    return Part(options=nested(options), files=files, prepare=steps)
