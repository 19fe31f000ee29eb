"""The jail's network: the internet through slirp4netns, and no route to this machine or to private addresses."""

import contextlib
import json
import os
import select
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from ipaddress import IPv4Network
from pathlib import Path

from bot.core.errors import RunError
from bot.system.processes import ProcessGroup

RESOLVER = "nameserver 10.0.2.3\n"  # slirp4netns passes this one's questions on to the machine's own
_PRIVATE = (
    *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "198.18.0.0/15", "192.0.0.0/24", "0.0.0.0/8"),
    *("169.254.0.0/16", "168.63.129.16/32"),  # where clouds answer with a machine's credentials
    "224.0.0.0/3",
)
_START_SECONDS = 30


def own_addresses(environment: Mapping[str, str]) -> list[IPv4Network]:
    """A service that listens on all of them is as open there as on loopback."""
    listing = subprocess.run(["ip", "-json", "-4", "address"], env=environment, capture_output=True, check=True).stdout
    return [IPv4Network(each["local"]) for link in json.loads(listing) for each in link.get("addr_info", [])]


def closed_networks(own: Sequence[IPv4Network], opened: Sequence[IPv4Network]) -> list[IPv4Network]:
    """Nothing opens the machine's own addresses. Loopback is not listed: the jail has one of its own."""
    closed = list(map(IPv4Network, _PRIVATE))
    for hole in opened:
        closed = [
            rest
            for network in closed
            if not network.subnet_of(hole)
            for rest in (network.address_exclude(hole) if hole.subnet_of(network) else [network])
        ]
    return sorted({*closed, *(address for address in own if not address.is_loopback)})


def routes(closed: Sequence[IPv4Network]) -> str:
    """For `ip -batch`. Nothing in the jail has the right to change them."""
    return "".join(f"route add prohibit {network} metric 1\n" for network in closed)


@contextlib.contextmanager
def connected(pid: int, environment: Mapping[str, str]) -> Iterator[None]:
    """The network namespace of that process gets its way out, for IPv4 only."""
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb", buffering=0) as ready:
        with os.fdopen(writer, "wb"):
            options = ("--configure", "--mtu=65520", "--disable-host-loopback", "--enable-sandbox", "--enable-seccomp")
            command = ["slirp4netns", *options, f"--ready-fd={writer}", str(pid), "tap0"]
            group = ProcessGroup(command, cwd=Path("/"), environment=environment, pass_fds=[writer])
        with group:
            poller = select.poll()
            poller.register(ready, select.POLLIN)
            if not poller.poll(_START_SECONDS * 1000) or not ready.read(1):
                raise RunError(f"slirp4netns did not start: {group.fail('build').failure.log}")
            yield
