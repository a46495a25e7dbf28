"""perftest's programs. A server leaves a note that it is listening, and the client answers for both.

Knobs of the topic `fabric`: `rail_speed` (a factor by device name), `dead_rails`, `noisy_rails`, `firewall`,
`perftest_offers` (its ROCm options) and `without_dmabuf` (a kernel that lacks it).
"""

from __future__ import annotations

from ..node import Node
from ..standin import complain, option
from .mpi import peer
from .nics import add_errors, devices, is_active

LINE_RATE_GBITS = 389.5
LOOPBACK_GBITS = 402
RULE = "-" * 87


def _read_options(node: Node, argv: list[str]) -> int | None:
    """The exit status, if it goes no further."""
    offered = node.knobs("fabric").get("perftest_offers", ["--use_rocm", "--use_rocm_dmabuf"])
    names = [word.partition("=")[0] for word in argv[1:] if word.startswith("-")]
    if "--help" in names:
        print("Usage:", *(f"      {name}" for name in offered), sep="\n")
        return 1
    for position, name in enumerate(names):
        if name in names[:position]:
            return complain(f" Duplicated argument: {name}")
        if name.startswith("--use_rocm") and name not in offered:
            return complain(" Unsupported memory type\n Parser function exited with Error")
        if name == "--use_rocm_dmabuf" and "--use_rocm" not in names[:position]:
            return complain("ROCm DMA-BUF cannot be used without ROCm")
        if name == "--use_rocm_dmabuf" and node.knobs("fabric").get("without_dmabuf"):
            return complain("could not verify dmabuf support from kernel config \nFailed to init memory")
        if name == "-q" and argv[0].endswith("_lat"):
            return complain(" Multiple QPs only available on bw tests")
    return None


def perftest(node: Node, argv: list[str]) -> int:
    if (status := _read_options(node, argv)) is not None:
        return status
    device, note = option(argv, "-d"), f"sim/perftest-{option(argv, '-p', default='18515')}"
    if device not in devices(node):
        return complain(f"IB device {device} not found\n Unable to find the Infiniband/RoCE device")
    if not is_active(node, device):
        return complain(" Port number 1 state is Down")
    takes_value = argv[-2] in ("-d", "-i", "-p", "-x", "-D", "-q", "-s", "-n")
    if argv[-1].startswith("-") or takes_value:
        node.write(note, device)
        print("* Waiting for client to connect... *")
        return 0
    server = peer(node, argv[-1])
    if not server or not server.read(note, "") or server.knobs("fabric").get("firewall"):
        return complain(f"Couldn't connect to {argv[-1]}:{note.rpartition('-')[2]}")
    ends = [(node, device), (server, server.read(note))]
    server.remove(note)
    for end, name in ends:
        if name in end.knobs("fabric").get("noisy_rails", []):
            add_errors(end, name, 1200)
        if name in end.knobs("fabric").get("dead_rails", []) and server is not node:
            return complain(" Completion with error at client\n Failed status 12: wr_id 0 syndrom 0x81")
    speed = min(end.knobs("fabric").get("rail_speed", {}).get(name, 1) for end, name in ends)
    peak = LOOPBACK_GBITS if server is node else LINE_RATE_GBITS * speed * (2 if "-b" in argv else 1)
    _print_table(argv, peak * node.random("perftest", device, server.name).uniform(0.998, 1))
    return 0


def _print_table(argv: list[str], peak: float) -> None:
    print(
        RULE, f"{'':20}RDMA_Write {'Bidirectional ' * ('-b' in argv)}Test", " Mtu             : 4096[B]", RULE, sep="\n"
    )
    if argv[0].endswith("_lat"):
        print(" #bytes        #iterations       t_avg[usec]    tps average")
        print(" 2             12000000            4.12           121359.22")
    else:
        print(" #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]")
        for size in [2**power for power in range(1, 24)] if "-a" in argv else [65536]:
            average = peak * size / (size + 3000)
            top = average if "-a" in argv else 0
            print(f" {size:<10} 5000             {top:<18.2f} {average:.2f}\t\t   {average * 125 / size:f}")
    print(RULE)


NAMES = ("ib_write_bw", "ib_send_bw", "ib_write_lat", "ib_send_lat", "ib_read_lat")
PROGRAMS = {f"usr/bin/{name}": perftest for name in NAMES}
