"""A supervisor is the parent of one command, which outlives the engine for just long enough to end that command's tree.

It starts under `python -I -S` for every sandboxed step, so it imports only the standard library, and of that only the
parts that are written in C. `os`, `signal`, `socket` and `ctypes` would slow down every step's start. Its arguments
are file descriptors: a socket to the engine, then locks that it holds until the tree is gone. As fork server, it is
sent those and forks for each set.

The engine sends the command, its folder, its environment, perhaps a lease in seconds, and addresses to listen on. After
that any byte is a heartbeat, and end of file means "stop", whether the engine chose it or died. The supervisor answers
with lines: `listening` with the sockets if it was asked for any, `started PID`, perhaps `unstartable`, `paused` or
`expired`, `exited CODE` if the command ended by itself, and when it has ended the tree `used MS BYTES BYTES` (CPU,
memory, disk) and `done`.

An engine that sends no heartbeat is not counting what the command spends. The supervisor pauses the tree until the next
one, and ends it if that takes longer than the lease.

On Linux it is a subreaper: orphans become its children, so neither setsid nor a double fork gets away. Elsewhere it
reaches the command's process group and whatever still descends from the command. In the sandbox it is process 1, so
that nothing there can kill it or outlive it, and so that the engine hears of the command and not of bubblewrap.
"""

import _signal as signal  # type: ignore[import-not-found]
import marshal
import posix
import resource
import select
import sys
import time

PATIENCE = 4.0  # for processes that we may not kill, or that are stuck in the kernel
PAUSE_AFTER = 3.0  # seconds without a heartbeat
PAUSE_AGAIN = 0.5  # seconds between looks for a process that was started during the last look, or has been woken
MOST_DESCRIPTORS = 32
PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36


def main(*arguments: str) -> None:
    if arguments[0] == "fork-server":
        serve_forks(int(arguments[1]))
    else:
        supervise(*map(int, arguments))
    posix._exit(0)  # the engine waits for this, and there is nothing to tidy


def supervise(engine: int, *locks: int) -> None:
    for descriptor in (engine, *locks):
        posix.set_inheritable(descriptor, False)
    try:
        with open(engine, "rb", closefd=False) as orders:
            argv, cwd, env, lease, addresses = marshal.load(orders)
    except (EOFError, OSError):
        return
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    if posix.getpid() == 1:
        prctl(PR_SET_DUMPABLE, 0)  # or its descriptors would be a way out, through /proc
    if addresses:
        hand_out_listeners(engine, addresses)
    signals = catch_signals()
    command = posix.fork()
    if command == 0:
        become(argv, cwd, env, engine)
    try:
        watch(command, engine, signals, lease)
    finally:
        end_tree(command)
    for lock in locks:
        posix.close(lock)
    tell(engine, f"used {used()}\ndone")


def serve_forks(requests: int) -> None:
    """Answer each set of descriptors with the id of a fork that has them, or with an errno made negative."""
    import socket

    prctl(PR_SET_CHILD_SUBREAPER, 0)  # so that no fork has to import `_ctypes`
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    line = socket.socket(fileno=requests)
    while descriptors := socket.recv_fds(line, 1, MOST_DESCRIPTORS)[1]:
        try:
            pid = posix.fork()
        except OSError as error:
            pid = -(error.errno or 1)
        if pid == 0:
            line.close()
            posix.setsid()
            prctl(PR_SET_PDEATHSIG, signal.SIGTERM)  # an orphan's command could not be known for a step's
            for number, stream in enumerate(descriptors[:3]):
                posix.dup2(stream, number)
                posix.close(stream)
            return supervise(*descriptors[3:])
        for descriptor in descriptors:
            posix.close(descriptor)
        line.send(b"%d" % pid)
    return None


def hand_out_listeners(engine: int, addresses: list[tuple[str, int]]) -> None:
    """Listen in the sandbox's own network, and give the sockets to the engine, which accepts on them from outside."""
    import _socket as socket

    listeners = []
    for host, port in addresses:
        try:
            listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
            listener.bind((host, port))
        except OSError:  # the machine has no IPv6
            continue
        listener.listen(socket.SOMAXCONN)
        listeners.append(listener)
    descriptors = b"".join(each.fileno().to_bytes(4, sys.byteorder) for each in listeners)
    line = socket.socket(fileno=posix.dup(engine))
    line.sendmsg([b"listening\n"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, descriptors)])
    for each in (line, *listeners):
        each.close()


def used() -> str:
    """Return the use of all processes reaped here or further down. The memory is that of the largest single process."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    memory = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{1000 * (usage.ru_utime + usage.ru_stime):.0f} {memory} {512 * (usage.ru_inblock + usage.ru_oublock)}"


def catch_signals() -> int:
    """Return a descriptor from which the number of each signal can be read."""
    reader, writer = posix.pipe()
    posix.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    return reader


def become(argv: list[str], cwd: str, env: dict[str, str], engine: int) -> None:
    try:
        posix.setsid()  # so that the command's `kill 0` spares the supervisor
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        tell(engine, f"started {posix.getpid()}")
        for number in signal.valid_signals():
            if signal.getsignal(number) == signal.SIG_IGN:  # the one disposition that survives exec
                signal.signal(number, signal.SIG_DFL)
        posix.chdir(cwd)
        if "/" in argv[0]:  # only a search of PATH needs `os`
            posix.execve(argv[0], argv, env)
        import os

        os.execvpe(argv[0], argv, env)
    except (OSError, ValueError) as error:
        tell(engine, "unstartable")
        culprit = cwd if getattr(error, "filename", None) == cwd else argv[0]
        posix.write(2, f"{culprit}: {getattr(error, 'strerror', error)}\n".encode(errors="surrogateescape"))
    finally:
        posix._exit(127)


def watch(command: int, engine: int, signals: int, lease: float | None) -> None:
    """Return when the command exits, the engine hangs up, the lease runs out, or a signal asks us to go."""
    events = select.poll()  # select() cannot take the high descriptors of a busy engine
    events.register(engine, select.POLLIN)
    events.register(signals, select.POLLIN)
    heard_at, is_paused, lease = time.monotonic(), False, lease or float("inf")
    while True:
        silence = time.monotonic() - heard_at
        wait = min(PAUSE_AGAIN if is_paused else PAUSE_AFTER - silence, lease - silence)
        ready = dict(events.poll(1000 * max(wait, 0)))
        # Read before reaping, so that the signal of an exit in between is left to wake the next poll.
        caught = set(posix.read(signals, 4096)) if signals in ready else set()
        while (child := posix.waitpid(-1, posix.WNOHANG))[0]:
            if child[0] == command:
                tell(engine, f"exited {posix.waitstatus_to_exitcode(child[1])}")
                return
        if caught - {signal.SIGCHLD} or (engine in ready and not hear(engine)):
            return
        if engine in ready:
            if is_paused:
                unpause_tree(command)
            heard_at, is_paused = time.monotonic(), False
        elif (silence := time.monotonic() - heard_at) >= lease:
            tell(engine, "expired")
            return
        elif silence >= PAUSE_AFTER:
            pause_tree(command)
            if not is_paused:
                tell(engine, "paused")
            is_paused = True


def hear(engine: int) -> bytes:
    try:
        return posix.read(engine, 4096)
    except OSError:  # it died with something of ours unread
        return b""


def pause_tree(command: int) -> None:
    """Stop parents before their children, since a shell that sees its child stop goes on without it."""
    for pid in (-command, *descendants()):
        send(pid, signal.SIGSTOP)


def unpause_tree(command: int) -> None:
    for pid in (*reversed(descendants()), -command):
        send(pid, signal.SIGCONT)


def end_tree(command: int) -> None:
    # No SIGTERM first: an agent that is given time to tidy up can use it to spend.
    send(-command, signal.SIGSTOP)
    deadline = time.monotonic() + PATIENCE
    while has_children() and time.monotonic() < deadline:
        for pid in descendants():
            send(pid, signal.SIGKILL)
        time.sleep(0.002)
    send(-command, signal.SIGKILL)


def has_children() -> bool:
    try:
        while posix.waitpid(-1, posix.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in parents_from_proc() if sys.platform == "linux" else parents_from_ps():
        children.setdefault(parent, []).append(pid)
    found = children.pop(posix.getpid(), [])
    for pid in found:
        found.extend(children.pop(pid, ()))
    return found


def parents_from_proc() -> list[tuple[int, int]]:
    pairs = []
    for pid in filter(str.isdigit, posix.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:  # noqa: PTH123
                pairs.append((int(pid), int(stat.read().rpartition(b")")[2].split()[1])))
        except (OSError, IndexError):
            continue
    return pairs


def parents_from_ps() -> list[tuple[int, int]]:
    import subprocess

    with subprocess.Popen(["/bin/ps", "-A", "-o", "pid=", "-o", "ppid="], stdout=subprocess.PIPE) as ps:
        rows = map(bytes.split, ps.communicate()[0].splitlines())
    return [(int(pid), int(parent)) for pid, parent in rows if int(pid) != ps.pid]


def prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        try:
            import _ctypes
        except ImportError:  # a Python built without libffi gets the same best effort as macOS
            return

        class Function(_ctypes.CFuncPtr):
            _flags_ = _ctypes.FUNCFLAG_CDECL

        this_program = _ctypes.dlopen(None)  # type: ignore[arg-type]
        Function(_ctypes.dlsym(this_program, "prctl"))(option, value, 0, 0, 0)


def send(pid: int, number: int) -> None:
    try:
        posix.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return


def tell(engine: int, line: str) -> None:
    try:
        posix.write(engine, f"{line}\n".encode())
    except OSError:  # the engine is dead, which `watch` is about to find
        return
