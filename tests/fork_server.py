"""Runs a script in a child of a process that has imported some libraries already, which spares it a second or so.

The child is a process like any other: it has its own arguments, environment, folder and streams, and it exits in full.
"""

import gc
import importlib
import json
import os
import socket
import subprocess
import sys
import tempfile

# What a test may change, since nothing reads it while the libraries are imported.
_READ_LATE = ("TRTSCOPE_", "AWS_", "PYTEST_", "NO_PROXY", "no_proxy")


def _read_early(environment):
    return {name: value for name, value in environment.items() if not name.startswith(_READ_LATE)}


class ForkServer:
    """It starts at its first use, and runs one script at a time."""

    def __init__(self, libraries):
        self._libraries, self._environment, self._process = libraries, dict(os.environ), None

    def suits_environment(self):
        return _read_early(os.environ) == _read_early(self._environment)

    def run(self, command, cwd=None):
        """As `subprocess.run` would run `[python, "-c", script, *arguments]`, with its output captured as text."""
        if self._process is None:
            self._start()
        request = json.dumps([command[2], command[3:], dict(os.environ), os.path.abspath(cwd or ".")])  # noqa: PTH100
        with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
            socket.send_fds(self._socket, [b"."], [stdout.fileno(), stderr.fileno()])
            self._socket.sendall(f"{request}\n".encode())
            code = self._socket.recv(16)
            assert code, "The fork server has ended."
            stdout.seek(0)
            stderr.seek(0)
            return subprocess.CompletedProcess(command, int(code), stdout.read(), stderr.read())

    def close(self):
        if self._process is not None:
            self._socket.close()
            self._process.wait()

    def _start(self):
        self._socket, theirs = socket.socketpair()
        script = f"import runpy; exec(runpy.run_path({__file__!r})['serve']({theirs.fileno()}, {self._libraries}))"
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", script],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=self._environment,
            )


def serve(descriptor, libraries):
    """Returns only in a child, with the script that it is to run."""
    for name in libraries:
        importlib.import_module(name)
    gc.freeze()  # Or each child's collections would copy all this memory.
    with socket.socket(fileno=descriptor) as client, client.makefile() as requests:
        while streams := socket.recv_fds(client, 1, 2)[1]:
            script, arguments, environment, folder = json.loads(requests.readline())
            child = os.fork()
            for number, stream in enumerate(streams, 1):
                if not child:
                    os.dup2(stream, number)
                os.close(stream)
            if not child:
                os.environ.clear()
                os.environ.update(environment)
                os.chdir(folder)
                sys.argv[1:] = arguments
                return script
            client.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    sys.exit()
