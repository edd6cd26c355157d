"""Hosts on one machine: network namespaces, each with a veth link to a switch in one more.

Nothing is added to the machine's own network, and no host has a route beyond the switch.
"""

import contextlib
import ctypes
import os
import shutil
import subprocess
import sys

_CLONE_NEWNET = 0x40000000


def what_is_missing():
    """Why hosts cannot be made here, or None."""
    if sys.platform != "linux" or os.geteuid() != 0:
        return "network namespaces need root on Linux"
    return None if shutil.which("ip") else "network namespaces need `ip`, from iproute2"


def _ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


class Network(contextlib.ExitStack):
    """When it closes, its processes are killed and its namespaces are deleted."""

    def __init__(self):
        super().__init__()
        self.addresses = {}

    def _namespace(self, host):
        return f"tigon-{os.getpid()}-{host}"

    def _add_namespace(self, host):
        _ip(f"netns add {(name := self._namespace(host))}")
        self.callback(_ip, f"netns delete {name}")
        _ip(f"-n {name} link set lo up")
        return name

    def add_switch(self):
        _ip(f"-n {self._add_namespace('switch')} link add switch up type bridge")

    def add_host(self, host):
        name, switch = self._add_namespace(host), self._namespace("switch")
        address = self.addresses[host] = f"192.0.2.{len(self.addresses) + 1}"  # Never routed.
        _ip(f"-n {switch} link add {host} type veth peer name eth0 netns {name}")
        _ip(f"-n {switch} link set {host} master switch up")
        _ip(f"-n {name} address add {address}/24 dev eth0")
        _ip(f"-n {name} link set eth0 up")

    def link_command(self, host, state):
        """What sets the switch's end of a host's link "down" or "up". Any host may run it."""
        return ["ip", "-n", self._namespace("switch"), "link", "set", host, state]

    def start(self, host, *command, **options):
        process = subprocess.Popen(
            ["ip", "netns", "exec", self._namespace(host), *command], **options
        )
        self.callback(process.wait)
        self.callback(process.kill)

    @contextlib.contextmanager
    def on(self, host):
        """Move this thread there. The threads that it starts meanwhile stay there."""
        with (
            open("/proc/thread-self/ns/net") as home,
            open(f"/run/netns/{self._namespace(host)}") as there,
        ):
            _enter(there)
            try:
                yield
            finally:
                _enter(home)


def _enter(namespace):
    """`os.setns` is new in Python 3.12."""
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")
