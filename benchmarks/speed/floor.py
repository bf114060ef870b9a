"""The least that a slot can cost on this machine, with part of the work left out."""

import multiprocessing
import time

import work
import zmq

import rootmesh

_FRAME = bytes(100)


def unlinked_halves(agents, slots):
    """The seconds that two simulators take side by side, each with half the agents."""
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return max(pool.starmap(_simulate, [(agents // 2, slots)] * 2, chunksize=1)), None


def _simulate(agents, slots):
    return rootmesh.simulate(work.scenario(agents, slots)).seconds


def sockets_alone(agents, slots):
    """Slots per second of encrypted, blocking sockets on a ring."""
    context = multiprocessing.get_context("fork")
    ports, seconds = context.Array("i", agents), context.Value("d")
    shared = (agents, slots, zmq.curve_keypair(), ports, context.Barrier(agents), seconds)
    nodes = [context.Process(target=_node, args=(rank, *shared)) for rank in range(agents)]
    for node in nodes:
        node.start()
    for node in nodes:
        node.join()
    return slots / seconds.value


def _node(rank, agents, slots, keys, ports, barrier, seconds):
    with zmq.Context() as context, context.socket(zmq.XPUB) as out, context.socket(zmq.SUB) as into:
        out.curve_server, out.curve_secretkey = True, keys[1]
        into.curve_serverkey, into.curve_publickey, into.curve_secretkey = keys[0], *keys
        ports[rank] = out.bind_to_random_port("tcp://127.0.0.1")
        barrier.wait()
        sides = [(rank - 1) % agents, (rank + 1) % agents]
        for side in sides:
            into.connect(f"tcp://127.0.0.1:{ports[side]}")
        into.subscribe(bytes([rank]))
        for _ in sides:
            out.recv()
        barrier.wait()
        began = time.perf_counter()
        for _ in range(slots):
            for side in sides:
                out.send(bytes([side]) + _FRAME)
            for _ in sides:
                into.recv()
        barrier.wait()
        if rank == 0:
            seconds.value = time.perf_counter() - began
