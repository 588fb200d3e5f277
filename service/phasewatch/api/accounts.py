"""Which account of this machine holds the other end of a connection. See sock_diag(7)."""

import socket
import struct
import sys
from collections.abc import Sequence
from typing import Any

NETLINK_SOCK_DIAG = 4
SOCK_DIAG_BY_FAMILY = 20
NLM_F_REQUEST = 1
ANY = 0xFFFFFFFF

_HEADER = struct.Struct("=IHHII")  # nlmsghdr
_REQUEST = struct.Struct("=BBxxI36sIII")  # inet_diag_req_v2
_ENDS = struct.Struct("!HH16s16s")  # the head of inet_diag_sockid
_REPLY = struct.Struct("=64xII")  # the account and the inode in inet_diag_msg


def account_of(client: Sequence[Any], server: Sequence[Any]) -> int | None:
    """The user id of the caller, given each end as (address, port); None if there is none."""
    if sys.platform != "linux":
        return None
    family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
    try:
        addresses = (socket.inet_pton(family, end[0]) for end in (client, server))
        ends = _ENDS.pack(client[1], server[1], *addresses)
        request = _REQUEST.pack(family, socket.IPPROTO_TCP, ANY, ends, 0, ANY, ANY)
        size = _HEADER.size + _REQUEST.size
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_HEADER.pack(size, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0) + request)
            reply = kernel.recv(4096, socket.MSG_DONTWAIT)
    except OSError:
        return None
    if _HEADER.unpack_from(reply)[1] != SOCK_DIAG_BY_FAMILY:
        return None
    account, inode = _REPLY.unpack_from(reply, _HEADER.size)
    # A socket that its program has closed has no inode, and reads as root's whoever opened it.
    # And for one that is gone, the kernel answers with whatever listens on its port.
    connected = _ENDS.unpack_from(reply, _HEADER.size + 4)[1] == server[1]
    return int(account) if inode and connected else None


def can_tell_accounts(address: str) -> bool:
    """Whether this system names the account of a connection to a loopback address."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with (
        socket.create_server((address, 0), family=family) as listener,
        socket.create_connection(listener.getsockname()[:2]) as caller,
    ):
        return account_of(caller.getsockname(), caller.getpeername()) is not None
