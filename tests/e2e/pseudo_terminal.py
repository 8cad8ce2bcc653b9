"""A terminal on the host that a test can stall or close."""

import fcntl
import os
import select
import signal
import subprocess
import termios
import time


class PseudoTerminal:
    def __init__(self, machine):
        machine.need_root()
        self._machine, self._process, self._output = machine, None, b""
        self._master, self._slave = os.openpty()

    def start(self, *argv):
        """Starts a program as the leader of a session that has this controlling terminal."""
        self._process = subprocess.Popen(
            [str(word) for word in argv],
            cwd=self._machine.directory,
            env={**self._machine.environment, "TERM": "xterm"},
            stdin=self._slave,
            stdout=self._slave,
            stderr=self._slave,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        return self._process

    def wait_for(self, text, timeout=60):
        deadline = time.monotonic() + timeout
        while text.encode() not in self._output:
            assert time.monotonic() < deadline, f"no {text!r} in {self._output!r}"
            if select.select([self._master], [], [], 0.1)[0]:
                self._output += os.read(self._master, 65536)

    def send_keys(self, keys):
        os.write(self._master, keys.encode())

    def is_echoing(self):
        return bool(termios.tcgetattr(self._slave)[3] & termios.ECHO)

    def suspend_output(self):
        termios.tcflow(self._slave, termios.TCOOFF)

    def hang_up(self):
        if self._master is not None:
            os.close(self._master)
        self._master = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self._process and self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self.hang_up()
        os.close(self._slave)
