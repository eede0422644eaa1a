"""Runs a program under Pulumi's mocks, and applies its resources to the cluster and the cloud."""

import asyncio
import contextvars
import runpy
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

import pulumi
import yaml
from google.protobuf.json_format import MessageToDict
from pulumi.runtime import mocks, rpc, settings
from pulumi.runtime.proto import engine_pb2, resource_pb2
from pulumi.runtime.stack import run_in_stack

from novapool.fleet import load_fleet
from tests.fleets import CONTROL_PLANE, ROOT, SECRETS, fleet_data
from tests.lab.stack import reported
from tests.resources.apis import Cluster, Nova

STACK = "pulumi:pulumi:Stack"
AGGREGATE = "openstack:compute/aggregateV2:AggregateV2"
HIDDEN = "[secret]"


def shipped_program():
    runpy.run_path(str(ROOT / "__main__.py"))


def _decoded(value, reveal):
    if isinstance(value, dict):
        if value.get(rpc._special_sig_key) == rpc._special_secret_sig:
            return _decoded(value["value"], reveal) if reveal else HIDDEN
        return {key: _decoded(item, reveal) for key, item in value.items()}
    return [_decoded(item, reveal) for item in value] if isinstance(value, list) else value


def name_in(urn):
    """Such as `DaemonSet/novapool-libvirt`."""
    _, _, types, name = urn.split("::")
    return f"{types.rpartition(':')[2]}/{name}"


class Resource:
    def __init__(self, urn, request):
        self.urn, self.options = urn, request
        sent = MessageToDict(request.object)
        self.inputs = _decoded(sent, reveal=True)
        self.shown = _decoded(sent, reveal=False)
        """The inputs as a diff or the state has them."""
        self.needs = {name_in(urn) for urn in request.dependencies}

    @property
    def compared(self):
        return {k: v for k, v in self.inputs.items() if k not in self.options.ignoreChanges}


@dataclass
class Run:
    resources: dict = field(default_factory=dict)
    outputs: dict = field(default_factory=dict)
    said: str = ""
    """The diagnostics, and the error at their end."""
    changes: dict = field(default_factory=dict)
    """`create`, `update` or `delete`, by resource."""

    def __getitem__(self, name):
        return self.resources[name]

    def reported(self, rule):
        return reported(self.said, rule)


class _Engine(mocks.MockMonitor):
    """Pulumi's own mocks show a test no options, and keep only the last parent in a URN."""

    def __init__(self, run, apply):
        super().__init__(None)
        self.run, self.apply = run, apply

    def make_urn(self, parent, type_, name):
        above = parent.split("::")[2] if parent else STACK
        types = type_ if above == STACK else f"{above}${type_}"
        return f"urn:pulumi:{pulumi.get_stack()}::{pulumi.get_project()}::{types}::{name}"

    def RegisterResource(self, request):
        urn = self.make_urn(request.parent, request.type, request.name)
        assert name_in(urn) not in self.run.resources, f"{urn} is registered twice"
        if request.type != STACK:
            self.run.resources[name_in(urn)] = resource = Resource(urn, request)
            if not pulumi.runtime.is_dry_run():
                self.apply(resource)
        has_id = request.custom and not pulumi.runtime.is_dry_run()
        return resource_pb2.RegisterResourceResponse(urn=urn, id=f"id-{request.name}" * has_id)

    def RegisterResourceOutputs(self, request):
        if f"::{STACK}::" in request.urn:
            self.run.outputs = _decoded(MessageToDict(request.outputs), reveal=False)
        return super().RegisterResourceOutputs(request)

    def Log(self, request):
        if request.severity != engine_pb2.DEBUG and not request.ephemeral:
            self.run.said += f"{request.message}\n"


class Stack:
    def __init__(self, folder):
        self.cluster, self.nova = Cluster(), Nova()
        self.fleet_file, self.data = folder / "fleet.yaml", None
        self.config, self.secrets = {}, dict(SECRETS)
        self.program = shipped_program
        self.state = {}
        self._turn = threading.Lock()

    def declare(self, hosts, defaults=None, **keys):
        """Write a fleet file; later edits go through `edit`."""
        keys = {
            "control_plane": CONTROL_PLANE,
            "timeouts": {"rollout": 1, "registration": 0},
        } | keys
        self.data = fleet_data(hosts, defaults, name="f", **keys)
        with self.edit():
            return self

    @contextmanager
    def edit(self):
        yield self.data
        self.fleet_file.write_text(yaml.dump(self.data, Dumper=yaml.CSafeDumper))

    def provide_hosts(self):
        """Give the fleet's hosts a Node and a Nova service."""
        fleet = load_fleet(self.fleet_file)
        self.cluster.ready |= dict.fromkeys(map(fleet.node_name, fleet.hosts), True)
        self.nova.hosts.update(map(fleet.service_name, fleet.hosts))
        return self

    def preview(self, succeeds=True):
        return self._run(True, succeeds)

    def up(self, succeeds=True):
        run = self._run(False, succeeds)
        gone = [name for name in self.state if name not in run.resources] if succeeds else []
        for name in gone:
            self._delete(self.state.pop(name))
        self.state |= run.resources
        return run

    def _run(self, dry, succeeds):
        run, failure = Run(), None
        try:
            # Pulumi keeps its settings in context variables, so none outlives this.
            contextvars.copy_context().run(asyncio.run, self._main(_Engine(run, self._apply), dry))
        except pulumi.RunError as error:
            failure = error
            run.said += f"{error}\n"
        assert (failure is None) is succeeds, run.said
        for name, resource in run.resources.items():
            if name not in self.state:
                run.changes[name] = "create"
            elif self.state[name].compared != resource.compared:
                run.changes[name] = "update"
        run.changes |= dict.fromkeys(self.state.keys() - run.resources.keys(), "delete")
        return run

    async def _main(self, engine, dry):
        settings.reset_options("novapool", "test", preview=dry)
        settings.SETTINGS.monitor = settings.SETTINGS.engine = engine
        given = {"fleet": str(self.fleet_file), **self.secrets, **self.config}
        keys = {key: key if ":" in key else f"novapool:{key}" for key in given}
        pulumi.runtime.set_all_config(
            {keys[key]: value for key, value in given.items()}, [keys[key] for key in self.secrets]
        )
        await run_in_stack(self.program)

    def _apply(self, resource):
        with self._turn:
            if resource.options.type == AGGREGATE:
                self.nova.set_aggregate(**resource.inputs)
            elif resource.options.type.startswith("kubernetes:"):
                self.cluster.apply(resource.inputs)

    def _delete(self, resource):
        assert not resource.options.protect, f"{resource.urn} is protected"
        if resource.options.type == AGGREGATE and not resource.options.retainOnDelete:
            del self.nova.held[resource.inputs["name"]]
        elif resource.options.type.startswith("kubernetes:"):
            self.cluster.delete(resource.inputs)
