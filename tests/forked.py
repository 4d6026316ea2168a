"""Daemons forked from a warm process, since a fresh start takes longer than most tests."""

import faulthandler
import multiprocessing
import os
import subprocess
import sys

from scripts.rig import Daemon

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["tests.warm"])


class Forked(Daemon):
    def _launch(self, code):
        return Child(code, ["run", str(self._file)], self.folder)


class Child(CONTEXT.Process):
    """As much of a `Popen` as a `Daemon` needs."""

    def __init__(self, code, arguments, folder):
        reader, writer = CONTEXT.Pipe(duplex=False)
        super().__init__(target=_run, args=[code, arguments, folder, dict(os.environ), writer])
        with reader, writer:
            self.start()
            self.stderr = os.fdopen(os.dup(reader.fileno()))

    def poll(self):
        return self.exitcode

    def wait(self, timeout):
        self.join(timeout)
        if self.exitcode is None:
            raise subprocess.TimeoutExpired("shoal run", timeout)
        return self.exitcode

    def send_signal(self, number):
        os.kill(self.pid, number)


def _run(code, arguments, folder, environment, log):
    os.dup2(log.fileno(), 2)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    faulthandler.enable()
    sys.argv[1:] = arguments
    exec(code, {"__name__": "__main__"})
