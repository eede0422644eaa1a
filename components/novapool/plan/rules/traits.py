"""Rules on the CPU traits that flavors require."""

from collections import defaultdict
from collections.abc import Iterator

from novapool.cpu import GuestCpu, HostCpu, model_for_traits, reported_traits, trait_flags
from novapool.cpu.flags import mask
from novapool.fleet.schema import Flavor
from novapool.plan.findings import Finding
from novapool.plan.model import Plan
from novapool.plan.rules.grouping import hosts_by_cpu
from novapool.plan.rules.rule import info, rule, warning


@rule("flavor-traits", remedy="List a model that has these traits, or do not require them.")
def flavor_traits(plan: Plan) -> Iterator[Finding]:
    """A flavor's CPU traits choose both its hosts and its model. Hosts report the traits of their
    extra flags too, even disabled ones, but only a model's own flags count in the choice."""
    nova = plan.fleet.release.nova
    table = trait_flags(nova)
    for name, flavor in plan.fleet.spec.flavors.items():
        traits = _required(flavor, table)
        if not traits:
            continue
        at, listed = plan.fleet.locate("flavors", name, "extra_specs"), ", ".join(traits)
        models = defaultdict[str | None, list[str]](list)
        masked, candidates, takers = list[str](), list[str](), 0
        for guest, cpu, hosts in _candidates(plan, flavor):
            candidates += hosts
            if cpu:
                host_traits = reported_traits(cpu, guest, nova=nova)
                if not set(traits) <= {*host_traits.reported, *host_traits.unknown}:
                    continue
            takers += 1
            if guest.disabled & mask(table[trait] for trait in traits):
                masked += hosts
            if guest.mode == "custom" and cpu:
                catalogues = plan.fleet.catalogues
                models[model_for_traits(guest, traits, catalogues, nova=nova, host=cpu)] += hosts
        if candidates and not takers:
            yield warning(f"flavor {name}: no host reports all of {listed}", at, candidates)
        if masked:
            yield warning(
                f"flavor {name}: hosts report {listed}, but `cpu_extra_flags` removes such a flag "
                "from their guests",
                at,
                masked,
                remedy="Stop removing the flag, or tie the flavor to another pool.",
            )
        for model, members in models.items():
            if model is None:
                message = f"hosts report {listed}, but no one model has them, so the boot fails"
                yield warning(f"flavor {name}: {message}", at, members)
            else:
                remedy = "None is needed; its guests migrate only to hosts that can run this model."
                yield info(f"flavor {name}: its traits select {model}", at, members, remedy=remedy)


def _required(flavor: Flavor, known: dict[str, str]) -> list[str]:
    specs = flavor.extra_specs.items()
    traits = (k.removeprefix("trait:") for k, v in specs if k[:6] == "trait:" and v == "required")
    return sorted(trait for trait in traits if trait in known)


def _candidates(plan: Plan, flavor: Flavor) -> Iterator[tuple[GuestCpu, HostCpu | None, list[str]]]:
    for pool in plan.pools.values():
        if flavor.pool == pool.name or not (flavor.pool or pool.isolated):
            hosts = (h for h in pool.hosts if flavor.group in (None, plan.hosts[h].group))
            for cpu, members in hosts_by_cpu(plan, hosts).items():
                yield pool.guest, cpu, members


RULES = (flavor_traits,)
