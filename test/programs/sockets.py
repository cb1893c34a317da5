"""sockets.py alone|threaded: uses the process's own sockets, and prints what must be the same under guard."""
import array
import ctypes
import errno
import itertools
import os
import select
import signal
import struct
import sys
import threading
from socket import *

libc = ctypes.CDLL(None, use_errno=True)
signal.alarm(30)  # a call that is stuck ends the output
if sys.argv[1] == "threaded":
    threading.Thread(target=threading.Event().wait, daemon=True).start()


def case(test):
    try:
        result = test()
    except OSError as e:
        result = errno.errorcode.get(e.errno, e)
    print(test.__name__, result, flush=True)


def raw(result):
    return errno.errorcode[ctypes.get_errno()] if result < 0 else result


def attempt(call, *args):
    try:
        return call(*args)
    except OSError as e:
        return errno.errorcode[e.errno]


def bound(address=("127.0.0.1", 0), family=AF_INET, kind=SOCK_STREAM):
    s = socket(family, kind)
    s.bind(address)
    return s


def server(*args):
    s = bound(*args)
    s.listen(0)
    return s


def full(*args):
    """Returns a server whose queue has no room, so that a connect to it blocks."""
    s = server(*args)
    socket(s.family).connect(s.getsockname())
    select.select([s], [], [])
    return s


def packed(s):
    return struct.pack("H", AF_INET) + struct.pack("!H4s8x", s.getsockname()[1], inet_aton("127.0.0.1"))


def signalled(call, restart=False, then=lambda: None):
    """Makes a call under a stream of signals. After some of them, a child calls then."""
    signal.signal(signal.SIGUSR1, lambda *_: None)
    signal.siginterrupt(signal.SIGUSR1, not restart)
    parent, child = os.getpid(), os.fork()
    if not child:
        try:
            for n in itertools.count():
                select.select([], [], [], 0.02)
                os.kill(parent, signal.SIGUSR1)
                if n == 3:
                    then()
        finally:
            os._exit(0)
    try:
        return raw(call())
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def header(data):
    header.kept = ctypes.create_string_buffer(data), (ctypes.c_size_t * 2)()
    header.kept[1][:] = ctypes.addressof(header.kept[0]), len(data)
    return struct.pack("PIPNPNi0P", 0, 0, ctypes.addressof(header.kept[1]), 1, 0, 0, 0)


@case
def non_blocking_connect():
    l, s = full(), socket()
    s.setblocking(False)
    return attempt(s.connect, l.getsockname()), attempt(s.connect, l.getsockname()), s.getblocking()


@case
def non_blocking_refused():
    s = socket()
    s.setblocking(False)
    first = attempt(s.connect, ("127.0.0.1", 9))
    select.select([], [s], [])
    return first, errno.errorcode[s.getsockopt(SOL_SOCKET, SO_ERROR)]


@case
def connect_time_out():
    results = []
    for l in full(), full("", AF_UNIX):
        s = socket(l.family)
        s.setsockopt(SOL_SOCKET, SO_SNDTIMEO, struct.pack("ll", 0, 50_000))
        results.append(attempt(s.connect, l.getsockname()))
    return results


@case
def interrupted_connect():
    l, s = full(), socket()
    return signalled(lambda: libc.connect(s.fileno(), packed(l), 16))


@case
def restarted_connect():
    l, s = full("\0full", AF_UNIX), socket(AF_UNIX)
    return signalled(lambda: libc.connect(s.fileno(), struct.pack("H", AF_UNIX) + b"\0full", 7), True, l.accept)


@case
def interrupted_recvfrom():
    s, length = bound(kind=SOCK_DGRAM), ctypes.c_int(16)
    return signalled(lambda: libc.recvfrom(s.fileno(), bytes(8), 8, 0, bytes(16), ctypes.byref(length)))


@case
def interrupted_sendmsg():
    a, b = socketpair()
    message = header(bytes(8 << 20))
    partial = signalled(lambda: libc.sendmsg(a.fileno(), message, 0))
    return 0 < partial < 8 << 20, signalled(lambda: libc.sendmsg(a.fileno(), message, 0))


@case
def connect_errors():
    l, s, fresh = server(), socket(), socket()
    s.connect(l.getsockname())
    to, pipe = packed(l), os.pipe()[0]
    calls = (s.fileno(), to, 16), (999, to, 16), (pipe, to, 16), (fresh.fileno(), 1, 16), (fresh.fileno(), to, 4), (fresh.fileno(), to, 4096)
    return [raw(libc.connect(*args)) for args in calls]


@case
def unix_errors():
    open("plain", "w").close()
    bound("dead", AF_UNIX).close()
    datagram = bound("datagram", AF_UNIX, SOCK_DGRAM)
    results = [attempt(socket(AF_UNIX).connect, name) for name in ("missing", "plain", "plain/x", "dead", "datagram", "\0missing")]
    for name in "plain", "dead", "datagram":
        os.remove(name)
    return results


@case
def send_errors():
    l, s = bound(kind=SOCK_DGRAM), socket(type=SOCK_DGRAM)
    return (attempt(s.sendto, bytes(70_000), l.getsockname()), attempt(s.sendmsg, [b"x"]), attempt(socket().sendmsg, [b"x"]),
            raw(libc.sendto(s.fileno(), 1, 1, 0, packed(l), 16)), raw(libc.sendmsg(s.fileno(), 1, 0)), s.sendto(b"", l.getsockname()))


@case
def closed_udp_port():
    s = socket(type=SOCK_DGRAM)
    s.connect(("127.0.0.1", 9))
    s.send(b"x")
    s.recv(1)


@case
def disconnect():
    l, s = bound(kind=SOCK_DGRAM), socket(type=SOCK_DGRAM)
    s.connect(l.getsockname())
    return s.getpeername() == l.getsockname(), raw(libc.connect(s.fileno(), bytes(16), 16)), attempt(s.getpeername)


@case
def broken_pipe():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
    a = socketpair()[0]
    return [(attempt(a.sendmsg, [b"x"], [], flags), signal.SIGPIPE in signal.sigpending()) for flags in (MSG_NOSIGNAL, 0)]


@case
def descriptor_passing():
    results, l = [], bound("", AF_UNIX, SOCK_DGRAM)
    pairs = [(*socketpair(type=kind), None) for kind in (SOCK_STREAM, SOCK_SEQPACKET, SOCK_DGRAM)]
    for a, b, to in *pairs, (socket(AF_UNIX, SOCK_DGRAM), l, l.getsockname()):
        r, w = os.pipe()
        a.sendmsg([b"x"], [(SOL_SOCKET, SCM_RIGHTS, array.array("i", [w]))], 0, to)
        os.close(w)
        passed = recv_fds(b, 1, 1)[1][0]
        os.write(passed, b"passed")
        os.close(passed)
        results.append((os.read(r, 9), os.read(r, 9)))  # the end shows that no copy lingers
    return results


@case
def credentials():
    a, b = socketpair()
    b.setsockopt(SOL_SOCKET, SO_PASSCRED, 1)
    mine = struct.pack("3i", os.getpid(), os.getuid(), os.getgid())
    a.sendmsg([b"x"], [(SOL_SOCKET, SCM_CREDENTIALS, mine)])
    start = 4 if sys.argv[1] == "threaded" else 0  # then guard sends, and the peer sees its pid
    return b.recvmsg(1, 64)[1][0][2][start:] == mine[start:]


@case
def large_sendmsg():
    """The reader is a thread of the sender's, so it must run while the call blocks."""
    data, l = os.urandom(8 << 20), server()
    results, same = [], []
    for a, b in socketpair(), (create_connection(l.getsockname()), l.accept()[0]):
        reader = threading.Thread(target=lambda: same.append(b.makefile("rb").read() == data))
        reader.start()
        results.append(a.sendmsg([data[:5], data[5:]]))
        a.close()
        reader.join()
    return results, same
