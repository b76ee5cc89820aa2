"""Background processes that a test starts, reads and always ends."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
K8S = ROOT / "k8s"

#: The environment under test comes first, then what `make test-k8s` installs.
PATH = os.pathsep.join(
    str(folder)
    for folder in (
        Path(sys.executable).parent,
        ROOT / ".tools/kube/bin",
        ROOT / ".tools/python/bin",
        os.defpath,
    )
)


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def wait_for(condition, what, seconds=180):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.2)
    return value


def run(*command, stdin=None, env=None, check=True):
    done = subprocess.run(
        [str(word) for word in command],
        input=stdin,
        env=env or {**os.environ, "PATH": PATH},
        capture_output=True,
        text=True,
    )
    assert not check or done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
    return done


class Process:
    """A command in a process group of its own, whose output is appended to `log`."""

    def __init__(self, command, log, env=None):
        self.log = log
        with log.open("a") as output:
            self.child = subprocess.Popen(
                command,
                env={"PATH": PATH, "HOME": str(log.parent), **(env or {})},
                cwd=log.parent,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def listening_addresses(self):
        parent = psutil.Process(self.child.pid)
        return {
            connection.laddr.ip
            for process in [parent, *parent.children(recursive=True)]
            for connection in process.net_connections()
            if connection.status == psutil.CONN_LISTEN
        }

    def kill(self):
        if self.child.returncode is None:
            os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()
