"""Runs on Nova's interpreter: reads pods' configurations as nova-compute would.

Each line of standard input is JSON: `read`, `ping` or `convert`, and a list with each pod's paths.
It is answered by a line that lists each pod's answer.
"""

import importlib
import json
import logging
import multiprocessing
import sys
import threading
import warnings
from pathlib import Path

import nova.conf
import os_vif
import oslo_messaging
from castellan.key_manager import barbican_key_manager
from keystoneauth1 import loading
from nova import baserpc, rpc
from nova.compute import provider_config
from oslo_concurrency import lockutils
from oslo_config import cfg
from oslo_log import log
from oslo_messaging._drivers import impl_rabbit
from oslo_messaging.notify import notifier
from oslo_policy import opts as policy_options

CONF = nova.conf.CONF


def register_libraries():
    """What these libraries register when Nova first uses them."""
    CONF.register_opts(lockutils._opts, "oslo_concurrency")
    CONF.register_opts(oslo_messaging.transport._transport_opts)
    CONF.register_opts(impl_rabbit.rabbit_opts, "oslo_messaging_rabbit")
    CONF.register_opts(notifier._notifier_opts, "oslo_messaging_notifications")
    CONF.register_opts(barbican_key_manager._barbican_opts, "barbican")
    log.register_options(CONF)
    CONF.register_opts(policy_options._options, "oslo_policy")
    os_vif.initialize()
    importlib.import_module("nova.privsep")


def written(files):
    for file in files:
        sections = {}
        cfg.ConfigParser(str(file), sections).parse()
        for section, options in sections.items():
            for name, values in options.items():
                yield section, name, len(values)


def read(pod):
    CONF(["--config-file", pod["file"], "--config-dir", pod["folder"]])
    nova.conf.devices.register_dynamic_opts(CONF)
    nova.conf.neutron.register_dynamic_opts(CONF)
    for section in ("placement", "neutron", "cinder", "service_user", "vendordata_dynamic_auth"):
        if CONF[section].auth_type:
            loading.load_auth_from_conf_options(CONF, section)  # Registers the plugin's options.

    values, problems = {}, []
    for section, name, times in written([pod["file"], *Path(pod["folder"]).glob("*.conf")]):
        key, group = f"{section}.{name}", None if section == "DEFAULT" else section
        try:
            option = CONF._get_opt_info(name, group)["opt"]
            if key in values or (times > 1 and not option.multi):
                problems.append(f"{key}: set twice")
            if option.deprecated_for_removal:
                problems.append(f"{key}: deprecated")
            values[key] = (CONF[group] if group else CONF)[name]
        except (cfg.Error, ValueError) as error:
            problems.append(f"{key}: {type(error).__name__}")

    url = oslo_messaging.TransportURL.parse(CONF)
    providers = provider_config.get_provider_configs(pod["providers"])
    return {
        "values": values,
        "problems": problems,
        "bus": [[h.username, h.password, h.hostname, h.port, url.virtual_host] for h in url.hosts],
        "traits": [t for each in providers.values() for t in each["traits"]["additional"]],
    }


def ping(pod):
    """Whether the shipped ping reaches Nova's own endpoint, over the in-process transport."""
    sys.path.insert(0, pod["work"])
    from node import bus_ping

    arguments = ["--config-file", pod["file"], "--config-dir", pod["folder"]]
    CONF(arguments)
    rpc.set_defaults(control_exchange="nova")
    rpc.init(CONF)
    # Each fake transport has queues of its own, so the ping must use the server's.
    oslo_messaging.get_rpc_transport = lambda conf: rpc.TRANSPORT
    answered = threading.Event()

    class Endpoint(baserpc.BaseRPCAPI):
        def ping(self, context, arg):
            answered.set()
            return super().ping(context, arg)

    target = oslo_messaging.Target(topic="compute", server=CONF.host)
    # Zed asks for eventlet's executor, which hangs in a process that eventlet has not patched.
    serve = oslo_messaging.get_rpc_server
    oslo_messaging.get_rpc_server = lambda *a, **k: serve(*a, **k | {"executor": "threading"})
    server = rpc.get_server(target, [Endpoint("compute", None)])
    server.start()
    try:
        bus_ping.ping("compute", "ready", arguments)
    finally:
        server.stop()
        server.wait()
    return answered.is_set()


def convert(request):
    """Which of its texts each option in `cases` takes; None for one that is not registered."""

    def takes(option, text):
        try:
            option.type(text)
        except ValueError:
            return False
        return True

    answers = []
    for section, name, texts in request["cases"]:
        try:
            option = CONF._get_opt_info(name, None if section == "DEFAULT" else section)["opt"]
            answers.append([takes(option, text) for text in texts])
        except cfg.Error:
            answers.append(None)
    return answers


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    register_libraries()
    for action, pods in map(json.loads, sys.stdin):
        work = {"read": read, "ping": ping, "convert": convert}[action]
        # A process per pod: what one configuration registers must not reach the next.
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            print(json.dumps(pool.map(work, pods, chunksize=1), default=str), flush=True)
