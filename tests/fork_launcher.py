"""Stands in for a command that tests/fork_server.py runs: `fork_launcher.py SOCKET COMMAND...`.

It hands over its streams, folder and environment, passes signals on, and ends as the command
ended. It passes SIGUSR1 on as SIGKILL. If the server does not take the command, it starts the
command itself.
"""

import marshal
import os
import signal
import socket
import sys
from contextlib import suppress


def main(address, *command):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as server:
        try:
            server.connect(address)
            request = marshal.dumps((command, os.getcwd(), dict(os.environ)))  # noqa: PTH109
            socket.send_fds(server, [request], [0, 1, 2])
            is_started = server.recv(16)
        except OSError:
            is_started = False
        if not is_started:
            os.execv(command[0], command)

        def pass_on(number, _):
            with suppress(ConnectionError):  # the command has ended
                server.send(bytes([signal.SIGKILL if number == signal.SIGUSR1 else number]))

        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
            signal.signal(number, pass_on)
        os.closerange(0, 3)
        try:
            status = int(server.recv(16))
        except ConnectionResetError:  # a signal came as the command ended, and was not read
            status = int(server.recv(16))
        if status < 0:
            if -status != signal.SIGKILL:
                signal.signal(-status, signal.SIG_DFL)
            signal.raise_signal(-status)
        os._exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
