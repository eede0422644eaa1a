"""Takes resources through the judge in the order in which Pulumi does."""

import yaml

from novapool.policy.judge import EARLY, POLICIES, Judge
from tests.fleets import TODAY


def judge_all(resources, root, config):
    """The violations at the resources, those at the end, and what `waiver` shows."""
    judge = Judge(root, TODAY)
    judge.configure(config.get("facts", {}))

    def settings(id):
        given = config.get(id)
        given = given if isinstance(given, dict) else {}
        return {key: value for key, value in given.items() if key != "enforcementLevel"}

    early = [
        finding
        for resource in resources
        for id, policy in POLICIES.items()
        if id in EARLY
        for finding in judge.on_resource(policy, resource, settings(id))
    ]
    judge.see_stack(resources)
    late = [f for id, policy in POLICIES.items() for f in judge.on_stack(policy, settings(id))]
    return early, late, judge.waivers()


def judge_with_hosts(folder, resources, hosts, waivers=(), **config):
    (folder / "hosts.yaml").write_text(yaml.dump(hosts))
    config = {id.replace("_", "-"): settings for id, settings in config.items()}
    facts = {"file": "hosts.yaml", "waivers": list(waivers)}
    return judge_all(resources, folder, {"facts": facts, **config})
