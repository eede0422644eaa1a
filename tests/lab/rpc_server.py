"""Runs on Nova's interpreter: answers pings as Nova's services do.

Each argument is a topic and oslo.config's arguments. Unless MUTE is set, a compute host also calls
the conductor and casts to its fanout.
"""

import os
import shlex
import sys
import threading

import oslo_messaging as messaging
from oslo_config import cfg


class Base:
    target = messaging.Target(namespace="baseapi", version="1.0")

    def ping(self, context, arg):
        return arg


messaging.set_transport_defaults("nova")
for line in sys.argv[1:]:
    topic, *arguments = shlex.split(line)
    conf = cfg.CONF if topic == "compute" else cfg.ConfigOpts()
    conf.register_opt(cfg.StrOpt("host"))
    conf(arguments)
    transport = messaging.get_rpc_transport(conf)
    target = messaging.Target(topic=topic, server=conf.host)
    messaging.get_rpc_server(transport, target, [Base()]).start()
    if topic == "compute" and not os.environ.get("MUTE"):
        conductor = messaging.Target(topic="conductor", namespace="baseapi", version="1.0")
        client = messaging.get_rpc_client(transport, conductor, timeout=60, retry=2)
        assert client.call({}, "ping", arg="hello") == "hello"
        client.prepare(fanout=True).cast({}, "ping", arg="hello")
print("serving", flush=True)
threading.Event().wait()
