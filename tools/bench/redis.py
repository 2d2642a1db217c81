# SPDX-License-Identifier: GPL-2.0
"""This machine's Redis, in a guest that has its /usr."""

import csv
from dataclasses import dataclass

from ..testing.measure import start, wait_until
from ..testing.vm.guest import Guest

PORT = 26380  # not the usual one, which a host may be using
_ENV = "env LD_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu"


@dataclass(frozen=True)
class Redis:
    port: int

    @classmethod
    def start(cls, guest: Guest, port: int = PORT, cgroup: str = "") -> "Redis":
        # One program is both. Its own package would start a server on the build host.
        guest.run("ln -sf /usr/bin/redis-check-rdb /tmp/redis-server")
        server = f"{_ENV} /tmp/redis-server --save '' --bind 127.0.0.1 --port {port}"
        pid = start(guest, server, cgroup)
        wait_until(guest, f"{_ENV} /usr/bin/redis-cli -p {port} info | grep -w process_id:{pid}")
        return cls(port)

    def client(self, requests: int) -> str:
        """A command whose output is for results()."""
        return f"{_ENV} /usr/bin/redis-benchmark -p {self.port} --csv -t get -c 4 -n {requests}"


def results(output: str) -> list[dict[str, str]]:
    """A row for each client that has written to `output`."""
    return [row for row in csv.DictReader(output.splitlines()) if row["test"] == "GET"]
