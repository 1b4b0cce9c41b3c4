"""Starts `python -c SCRIPT` as a fork of a process that has imported much already, which spares it a second or so.

The fork is a process like any other: the caller is its parent, it has its own arguments, environment, folder and
streams, and it exits in full.
"""

import ctypes
import fcntl
import gc
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

SOURCE_PATH = [str(Path(__file__).parents[1] / folder) for folder in ("", "collector", "dashboard", "results")]

# What a test may change, since nothing that is preloaded reads it during its import.
_READ_LATE = ("TRTSCOPE_", "AWS_", "AUTHLIB_", "PYTEST_", "XDG_STATE_HOME", "NO_PROXY", "no_proxy")
_SET_BY_IMPORTS = ("MPLBACKEND", "TORCHINDUCTOR_CACHE_DIR", "KMP_")  # of Streamlit, PyTorch and scikit-learn

_PR_SET_CHILD_SUBREAPER = 36
_MOST_DESCRIPTORS = 16
_starting = threading.Lock()


class Fork:
    """As much of `subprocess.Popen` as is needed."""

    def __init__(self, pid):
        self.pid, self.returncode = pid, None

    def poll(self):
        return self._reap(os.WNOHANG)

    def wait(self):
        return self._reap(0)

    def kill(self):
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)

    def _reap(self, flags):
        if self.returncode is None:
            ended, status = os.waitpid(self.pid, flags)
            self.returncode = os.waitstatus_to_exitcode(status) if ended else None
        return self.returncode


class ForkServer:
    """It starts at its first use, and runs the code `preload` once."""

    def __init__(self, preload):
        self._preload, self._environment = preload, dict(os.environ)
        self._socket = self._process = None

    @classmethod
    def of_this_process(cls):
        """One whose forks have what this process has now. Call it before any thread starts or any file is locked."""
        server = cls("")
        server._socket, theirs = socket.socketpair()
        if not (pid := os.fork()):
            server._socket.close()
            serve(theirs.detach())
        theirs.close()
        server._process = Fork(pid)
        return server

    def suits(self, environment):
        return _read_early(environment) == _read_early(self._environment)

    def start(self, command, *, stdin, stdout, stderr, pass_fds=(), env=None, cwd=None, start_new_session=False):
        """As `subprocess.Popen` would start `[python, "-c", script, *arguments]`. A stream is a file or DEVNULL."""
        assert command[:2] == [sys.executable, "-c"]
        environment, folder = dict(os.environ if env is None else env), str(Path(cwd or ".").absolute())
        request = json.dumps([command[2], command[3:], environment, folder, [0, 1, 2, *pass_fds], start_new_session])
        with _starting, Path(os.devnull).open("r+") as nothing:
            if self._process is None:
                self._start_python()
            streams = [nothing if each == subprocess.DEVNULL else each for each in (stdin, stdout, stderr)]
            _adopt_orphans(True)
            try:
                socket.send_fds(self._socket, [b"."], [*(each.fileno() for each in streams), *pass_fds])
                self._socket.sendall(f"{request}\n".encode())
                pid = self._socket.recv(16)
            finally:
                _adopt_orphans(False)
        assert pid, "The fork server has ended."
        return Fork(int(pid))

    def close(self):
        if self._process is not None:
            self._socket.close()
            self._process.wait()

    def _start_python(self):
        self._socket, theirs = socket.socketpair()
        lines = [f"import sys; sys.path[:0] = {SOURCE_PATH!r}", self._preload]
        lines.append(f"from tests.fork_server import serve; serve({theirs.fileno()})")
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", "\n".join(lines)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=self._environment,
            )


def _read_early(environment):
    return {name: value for name, value in environment.items() if not name.startswith(_READ_LATE + _SET_BY_IMPORTS)}


def _adopt_orphans(is_wanted):
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(is_wanted))


def serve(descriptor):
    """Never returns: the server ends with its client, and a fork with its script."""
    gc.freeze()  # Or each fork's collections would copy all this memory.
    with socket.socket(fileno=descriptor) as client, client.makefile() as requests:
        while given := socket.recv_fds(client, 1, _MOST_DESCRIPTORS)[1]:
            script, arguments, environment, folder, numbers, has_own_session = json.loads(requests.readline())
            if _fork_an_orphan():
                break
            for each in given:
                os.close(each)
        else:
            os._exit(0)
        if has_own_session:
            os.setsid()
        client.sendall(b"%d" % os.getpid())
    _renumber(given, numbers)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    sys.argv[1:] = arguments
    sys.meta_path[:] = [each for each in sys.meta_path if type(each).__name__ != "_NoPandas"]  # A new worker has none.
    exec(script, {"__name__": "__main__"})
    sys.exit()


def _fork_an_orphan():
    """True in the new process, once the client has adopted it."""
    if middle := os.fork():
        os.waitpid(middle, 0)
        return False
    middle = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == middle:
        time.sleep(0.001)
    return True


def _renumber(descriptors, numbers):
    aside = [fcntl.fcntl(each, fcntl.F_DUPFD, max(numbers) + 1) for each in descriptors]
    for each in descriptors:
        os.close(each)
    for each, number in zip(aside, numbers, strict=True):
        os.dup2(each, number)
        os.close(each)
