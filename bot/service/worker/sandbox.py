"""The outer sandbox, around the whole pipeline.

The pipeline fetches a pull request's submodules, loads its models and reads what its build has written. So it too runs
without the keys, the database, the home folder and the machine's network, and everything in it ends when it does.
It reaches the internet through slirp4netns, and has no route to this machine or to private addresses.
"""

import contextlib
import json
import logging
import os
import select
import shutil
import socket
import subprocess
import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from importlib.resources import files
from ipaddress import IPv4Network
from pathlib import Path

from uv import find_uv_bin

from bot.core.documents import MAX_BYTES, TOO_LARGE
from bot.core.errors import InputError, RunError
from bot.service.settings import Settings
from bot.service.worker.task import Message, Order
from bot.system.machine import usable_memory
from bot.system.processes import ProcessGroup
from bot.system.sandbox import Command, view

_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/sys/devices/system", "/sys/fs/cgroup"),
    *(f"/etc/{name}" for name in ("alternatives", "ld.so.cache", "localtime", "os-release", "passwd", "group")),
    *(f"/etc/{name}" for name in ("hosts", "nsswitch.conf", "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf")),
    *("/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/ca-trust", "/etc/ca-certificates"),
)
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT")
_PACKAGES = {"bwrap": "bubblewrap", "slirp4netns": "slirp4netns", "ip": "iproute2", "git": "git"}
_PACKAGES |= dict.fromkeys(("unshare", "setpriv", "prlimit"), "util-linux")
_RESOLVER = Path("/etc/resolv.conf")
_NOBODY = 65534
_MEMORY_SHARE = 0.9
_TICK_SECONDS = 0.25
_log = logging.getLogger(__name__)
_NAMESERVER = "nameserver 10.0.2.3\n"  # slirp4netns passes this one's questions on to the machine's own
_PRIVATE = (
    *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "198.18.0.0/15", "192.0.0.0/24", "0.0.0.0/8"),
    *("169.254.0.0/16", "168.63.129.16/32"),  # where clouds answer with a machine's credentials
    "224.0.0.0/3",
)
_START_SECONDS = 30


class OuterSandbox:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        given = {name: os.environ[name] for name in (*_CERTIFICATES, *settings.sandbox_env) if name in os.environ}
        self._environment = {"PATH": _PATH, "LANG": "C.UTF-8", "HOME": "/tmp", "ORT_DISABLE_TELEMETRY": "1"} | given
        python = [Path(sys.prefix), Path(sys.base_prefix), Path(sys.base_prefix).resolve(), Path(find_uv_bin())]
        certificates = [Path(given[name]).resolve() for name in _CERTIFICATES if given.get(name)]
        paths = dict.fromkeys([*map(Path, _SYSTEM), *python, *certificates, *settings.sandbox_paths])
        self._shown = [path for path in paths if paths.keys().isdisjoint(path.parents)]
        self._own_code = [Path(str(files(package))) for package in ("bot", "bench_suite", "templates")]
        self.system = [*self._shown, _RESOLVER]  # what a side's sandbox sees of this one

    def check(self, scratch: Path) -> None:
        """Raises InputError, saying what to mend, unless a side's sandbox works inside this one."""
        path = self._environment["PATH"]
        if missing := sorted({package for tool, package in _PACKAGES.items() if not shutil.which(tool, path=path)}):
            raise InputError(f"the sandbox needs programs that are missing: `apt-get install {' '.join(missing)}`")
        secrets = {"the private key": self._settings.private_key_file, "the data folder": self._settings.data}
        for what, secret in (secrets | {"the home folder": Path.home().resolve()}).items():
            for shown in (*self._shown, *self._own_code):
                if secret.is_relative_to(shown.resolve()):
                    raise InputError(f"{what} is in {shown}, which pull requests can read: move one of them")
        try:
            order = Order(task=None, system=self.system)
            with contextlib.closing(self.run(order, scratch, scratch)) as run:
                if error := next(message for message in run if message and message.end).error:
                    raise RunError(error)
        except RunError as error:
            raise InputError(
                f"the sandbox does not work ({error}). It needs bubblewrap 0.8 or later, access to /dev/net/tun, and "
                "user namespaces: on Ubuntu, run `sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`. From "
                "25.04 on, also run `aa-disable /etc/apparmor.d/bwrap-userns-restrict`, as that profile forbids "
                "one bubblewrap inside another"
            ) from error

    def run(self, order: Order, scratch: Path, cache: Path) -> Generator[Message | None, None, None]:
        """Its messages, and None every so often between them. Closing the generator ends everything in the sandbox."""
        ours, theirs = socket.socketpair()
        with contextlib.ExitStack() as stack:
            stack.enter_context(ours)
            with theirs:
                group = ProcessGroup(
                    self._command(order, scratch, cache, theirs.fileno()),
                    cwd=Path("/"),
                    environment=self._environment | {"XDG_CACHE_HOME": str(cache)},
                    pass_fds=[theirs.fileno()],
                    memory_limit=int(_MEMORY_SHARE * usable_memory()),
                    sandboxed=True,
                )
            stack.enter_context(group)
            has_order = False
            for message in _messages(ours):
                if message and not has_order:  # so the namespaces are there
                    stack.enter_context(_connected(group.pid, self._environment))
                    ours.settimeout(None)
                    ours.sendall(order.model_dump_json().encode() + b"\n")
                    has_order = True
                if message and message.error and (log := group.fail("run", "it gave up").failure.log):
                    _log.warning("The sandbox's last words:\n%s", log)
                yield message
            failure = group.fail("run").failure
            raise RunError(f"the sandbox {failure.message}: {failure.log}")

    def _command(self, order: Order, scratch: Path, cache: Path, connection: int) -> Command:
        clone = order.task.request.repository if order.task else scratch
        closed = closed_networks(_own_addresses(self._environment), self._settings.sandbox_networks)
        (routes := scratch / "routes").write_text(_routes(closed))
        (resolver := scratch / "resolv.conf").write_text(_NAMESERVER)
        resolver.chmod(0o644)
        if os.geteuid() == 0:
            # In a user namespace, root would still own the machine's files and be free of the limit on processes.
            subprocess.run(["chown", "--recursive", "--no-dereference", str(_NOBODY), clone], check=True)
            os.chown(cache, _NOBODY, _NOBODY)
            namespace, rights = [], ["--cap-add", "ALL"]
            # Parts of the /proc that bwrap gives root are covered, and no sandbox inside could mount its own.
            drop = ["unshare", "--mount-proc", "setpriv", f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"]
            drop += ["--inh-caps=-all", "--bounding-set=-all"]
        else:
            namespace, drop = ["--user", "--map-root-user"], []
            rights = ["--unshare-user", "--uid", str(_NOBODY), "--gid", str(_NOBODY), "--cap-drop", "ALL"]
        network_up: Command = ["sh", "-ec", 'ip link set lo up; ip -batch "$0"; exec "$@"', routes]
        return [
            *("unshare", *namespace, "--net"),
            *network_up,
            *("bwrap", "--unshare-pid", "--unshare-ipc", "--unshare-uts", *rights),
            *("--dir", "/etc", "--ro-bind", resolver, _RESOLVER),
            *view([*self._shown, *self._own_code, clone], [cache]),
            *("--", *drop, "prlimit", f"--fsize={self._settings.cache_bytes}", "--core=0", "--"),
            *(sys.executable, "-I", "-m", "bot.service.worker.task", str(connection)),
        ]


def _messages(connection: socket.socket) -> Iterator[Message | None]:
    received = bytearray()
    while True:
        connection.settimeout(_TICK_SECONDS)
        try:
            chunk = connection.recv(2**20)
        except TimeoutError:
            yield None
            continue
        except ConnectionError:
            return
        if not chunk:
            return
        received += chunk
        if len(received) > MAX_BYTES:
            raise RunError(f"the samples are {TOO_LARGE}")
        if b"\n" in chunk:
            *lines, received = received.split(b"\n")
            yield from map(Message.model_validate_json, lines)


def _own_addresses(environment: Mapping[str, str]) -> list[IPv4Network]:
    """A service that listens on all of them is as open there as on loopback."""
    listing = subprocess.run(["ip", "-json", "-4", "address"], env=environment, capture_output=True, check=True).stdout
    return [IPv4Network(each["local"]) for link in json.loads(listing) for each in link.get("addr_info", [])]


def closed_networks(own: Sequence[IPv4Network], opened: Sequence[IPv4Network]) -> list[IPv4Network]:
    """Nothing opens the machine's own addresses. Loopback is not listed: the sandbox has one of its own."""
    closed = list(map(IPv4Network, _PRIVATE))
    for hole in opened:
        closed = [
            rest
            for network in closed
            if not network.subnet_of(hole)
            for rest in (network.address_exclude(hole) if hole.subnet_of(network) else [network])
        ]
    return sorted({*closed, *(address for address in own if not address.is_loopback)})


def _routes(closed: Sequence[IPv4Network]) -> str:
    """For `ip -batch`. Nothing in the sandbox has the right to change them."""
    return "".join(f"route add prohibit {network} metric 1\n" for network in closed)


@contextlib.contextmanager
def _connected(pid: int, environment: Mapping[str, str]) -> Iterator[None]:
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
