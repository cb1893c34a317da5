"""send.py DESTINATION: sends to an echo server by every route, first with one thread, then with two.

DESTINATION is an IP address, or a Unix socket's name less its .stream or .dgram.
Each route sends its own name, and prints that with "ok" or the error.
"""
import ctypes
import errno
import select
import struct
import sys
import threading
from socket import *

libc = ctypes.CDLL(None, use_errno=True)
target = sys.argv[1].replace("@", "\0")
family = AF_UNIX if target[0] in "/\0." else AF_INET6 if ":" in target else AF_INET


def pack(address, label=family):
    head = struct.pack("H", label)
    if family == AF_UNIX:
        return head + (address if isinstance(address, bytes) else address.encode())
    head += struct.pack("!H", address[1])
    host = inet_pton(family, address[0])
    return head + (host + bytes(8) if family == AF_INET else bytes(4) + host + bytes(4))


def send_many(s, data, flags, names):
    """Calls sendmmsg until every name has been sent to."""
    kept = []

    def pointer(content):
        kept.append(ctypes.create_string_buffer(content))
        return ctypes.addressof(kept[-1])

    vector = pointer(struct.pack("PN", pointer(data), len(data)))
    headers = [struct.pack("PIPNPNi0PI0P", pointer(name), len(name), vector, 1, 0, 0, 0, 0) for name in names]
    while headers:
        sent = libc.sendmmsg(s.fileno(), ctypes.create_string_buffer(b"".join(headers)), len(headers), flags)
        if sent < 0:
            raise OSError(ctypes.get_errno(), "sendmmsg")
        del headers[:sent]


def connect(s, data, to):
    s.connect(to)
    s.send(data)


def non_blocking(s, data, to):
    s.setblocking(False)
    if (error := s.connect_ex(to)) not in (0, errno.EINPROGRESS):
        raise OSError(error, "connect")
    select.select([], [s], [])
    s.send(data)


def deferred(s, data, to):
    s.setsockopt(IPPROTO_TCP, 30, 1)  # TCP_FASTOPEN_CONNECT
    connect(s, data, to)


def senders(label, flags=0, first=lambda s: None):
    return {
        label + "sendto": lambda s, data, to: first(s) or s.sendto(data, flags, to),
        label + "sendmsg": lambda s, data, to: first(s) or s.sendmsg([data[:2], data[2:]], [], flags, to),
        label + "sendmmsg": lambda s, data, to: first(s) or send_many(s, data, flags, [pack(to)]),
    }


def bound():
    s = socket(family, SOCK_DGRAM)
    s.bind("" if family == AF_UNIX else ("::ffff:127.0.0.1" if "ffff" in target else "::1" if family == AF_INET6 else "127.0.0.1", 0))
    return s


own = bound()
streams = {"connect": connect, "non-blocking": non_blocking}
datagrams = {
    "connect": connect,
    **senders(""),
    "second-of-sendmmsg": lambda s, data, to: send_many(s, data, 0, [pack(own.getsockname()), pack(to)]),
}
# A connected socket hears no echo from elsewhere, so these rely on the routes after them.
unheard = senders("connected-", first=lambda s: s.connect(own.getsockname()))
if family != AF_UNIX:
    streams |= {"deferred-fast-open": deferred, **senders("fast-open-", MSG_FASTOPEN)}
if family == AF_INET:
    datagrams["unspecified-family"] = lambda s, data, to: send_many(s, data, 0, [pack(to, AF_UNSPEC)])

for threads in ("alone", "threaded"):
    for kind, suffix, routes in ((SOCK_STREAM, "stream", streams), (SOCK_DGRAM, "dgram", unheard | datagrams)):
        for route, send in routes.items():
            name = f"{threads}/{suffix}/{route}"
            with socket(family, kind) if kind == SOCK_STREAM else bound() as s:
                try:
                    send(s, name.encode(), f"{target}.{suffix}" if family == AF_UNIX else (target, 7000))
                    s.settimeout(60)
                    print(name, "ok" if route in unheard or s.recv(256) == name.encode() else "garbled")
                except OSError as e:
                    print(name, errno.errorcode.get(e.errno, e))
    threading.Thread(target=threading.Event().wait, daemon=True).start()
