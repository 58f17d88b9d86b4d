"""Which user of this machine is at the other end of a loopback connection, from Linux's tables of sockets."""

import os
import socket
import struct
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

Address = tuple[str, int]

TABLES = Path("/proc/net")
READINGS = 3
"""The kernel writes a table in pieces, and can skip a row if other sockets close meanwhile."""
UNMAPPED_USER = 65534
"""In a user namespace, every user from outside it is listed as this one."""


def user_at(client: Address, server: Address) -> int | None:
    """The user who made the client's socket. None if it is closed, or is not listed."""
    spellings = zip(_spellings(client), _spellings(server), strict=True)
    for table, ends in [(table, f" {local} {remote} ") for (table, local), (_, remote) in spellings] * READINGS:
        with suppress(OSError), (TABLES / table).open() as rows:
            for row in rows:
                if ends in row:
                    user, _, inode = row.split()[7:10]
                    if inode != "0":  # A socket that nobody holds any more may be listed as root's.
                        return int(user)
    return None


def can_tell_users(listener: socket.socket) -> bool:
    """Found by trying, since some systems have the tables and leave them empty."""
    server, me = listener.getsockname()[:2], os.geteuid()
    with suppress(OSError), socket.create_connection(server, timeout=5) as trial:
        return me != UNMAPPED_USER and user_at(trial.getsockname()[:2], server) == me
    return False


def _spellings(address: Address) -> list[tuple[str, str]]:
    """Each table that may list the address, and how. An IPv6 socket can also connect to an IPv4 address."""
    host, port = ip_address(address[0]), address[1]
    packed = {"tcp6": host.packed}
    if host.version == 4:
        packed = {"tcp": host.packed, "tcp6": ip_address(f"::ffff:{host}").packed}
    return [(table, f"{_words(raw)}:{port:04X}") for table, raw in packed.items()]


def _words(packed: bytes) -> str:
    """The kernel prints an address as 32-bit numbers, in the machine's byte order."""
    return "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", packed))
