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
at_exit = []
"""What the program has left for the end of its process."""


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

    def keep_ignored(self, earlier):
        for key in self.options.ignoreChanges:
            for ours, theirs in ((self.inputs, earlier.inputs), (self.shown, earlier.shown)):
                ours.pop(key)
                ours |= {key: theirs[key]} if key in theirs else {}

    @property
    def compared(self):
        return {k: v for k, v in self.inputs.items() if k not in self.options.ignoreChanges}


@dataclass
class Run:
    resources: dict = field(default_factory=dict)
    outputs: dict = field(default_factory=dict)
    said: str = ""
    """The diagnostics, and the error at their end."""
    is_green: bool = False
    progress: list = field(default_factory=list)
    changes: dict = field(default_factory=dict)
    """`create`, `update` or `delete`, by resource."""

    def __getitem__(self, name):
        return self.resources[name]

    def reported(self, rule):
        return reported(self.said, rule)


class _Engine(mocks.MockMonitor):
    """Pulumi's own mocks show a test no options, and keep only the last parent in a URN."""

    def __init__(self, run, stack):
        super().__init__(None)
        self.run, self.stack = run, stack

    def make_urn(self, parent, type_, name):
        above = parent.split("::")[2] if parent else STACK
        types = type_ if above == STACK else f"{above}${type_}"
        return f"urn:pulumi:{pulumi.get_stack()}::{pulumi.get_project()}::{types}::{name}"

    def RegisterResource(self, request):
        urn = self.make_urn(request.parent, request.type, request.name)
        assert name_in(urn) not in self.run.resources, f"{urn} is registered twice"
        has_id = request.custom and not pulumi.runtime.is_dry_run()
        answer = resource_pb2.RegisterResourceResponse(urn=urn, id=f"id-{request.name}" * has_id)
        if request.type != STACK:
            self.run.resources[name_in(urn)] = resource = Resource(urn, request)
            if earlier := self.stack.state.get(name_in(urn)):
                resource.keep_ignored(earlier)
            if not pulumi.runtime.is_dry_run():
                self.stack.apply(resource)
            if request.type.startswith("pulumi:providers:"):
                answer.object.update(resource.shown)
        return answer

    def RegisterResourceOutputs(self, request):
        if f"::{STACK}::" in request.urn:
            self.run.outputs = _decoded(MessageToDict(request.outputs), reveal=False)
        return super().RegisterResourceOutputs(request)

    def Log(self, request):
        if request.ephemeral:
            self.run.progress.append(request.message)
        elif request.severity != engine_pb2.DEBUG:
            self.run.said += f"{request.message}\n"


class Stack:
    def __init__(self, folder):
        self.cluster, self.nova = Cluster(), Nova()
        self.fleet_file, self.data = folder / "fleet.yaml", None
        self.config, self.secrets = {}, dict(SECRETS)
        self.program = shipped_program
        self.state = {}
        self.left_out = set()
        """The resources that `--target` would leave out."""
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
        gone = [name for name in self.state if name not in run.resources] if run.is_green else []
        for name in reversed(gone):
            self._delete(self.state.pop(name))
        return run

    def destroy(self):
        while self.state:
            self._delete(self.state.popitem()[1])

    def _run(self, dry, succeeds):
        """With `succeeds` None, it may do either."""
        run, failure, before = Run(), None, dict(self.state)
        try:
            # Pulumi keeps its settings in context variables, so none outlives this.
            contextvars.copy_context().run(asyncio.run, self._main(_Engine(run, self), dry))
        except pulumi.RunError as error:
            failure = error
            run.said += f"{error}\n"
        finally:
            while at_exit:
                at_exit.pop()()
        run.is_green = failure is None
        assert succeeds in (None, run.is_green), run.said
        for name, resource in run.resources.items():
            if name not in before:
                run.changes[name] = "create"
            elif before[name].compared != resource.compared:
                run.changes[name] = "update"
        run.changes |= dict.fromkeys(before.keys() - run.resources.keys(), "delete")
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

    def apply(self, resource):
        with self._turn:
            if name_in(resource.urn) in self.left_out:
                return
            self.state[name_in(resource.urn)] = resource
            if resource.options.type == AGGREGATE:
                self.nova.set_aggregate(**resource.inputs)
            elif resource.options.type.endswith(":Flavor"):
                keys = ("name", "vcpus", "ram", "disk", "isPublic", "extraSpecs")
                self.nova.held_flavors[resource.inputs["name"]] = tuple(
                    map(resource.inputs.get, keys)
                )
            elif resource.options.type.startswith("kubernetes:") and not self._is_held(resource):
                self.cluster.put(resource.inputs)

    def _is_held(self, resource):
        held = self.cluster.objects.get(
            (resource.inputs["kind"], resource.inputs["metadata"]["name"])
        )
        return held and held["kind"] == "Secret" and held.get("data") == resource.inputs["data"]

    def _delete(self, resource):
        assert not resource.options.protect, f"{resource.urn} is protected"
        if resource.options.retainOnDelete:
            return
        if resource.options.type == AGGREGATE:
            del self.nova.held[resource.inputs["name"]]
        elif resource.options.type.startswith("kubernetes:"):
            self.cluster.delete(resource.inputs)
