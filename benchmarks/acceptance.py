"""`gputui check` and the tests that it adds, on the first NVIDIA GPU, beside cuBLAS and CUDA's pinned copies.

Needs PyTorch. Its arguments choose among rates, pairs and checks; with none it does all, in about three minutes.
"""

import json
import subprocess
import sys
import time

from gputui.check import pairs
from gputui.check.peer_messages import Pair
from gputui.store.config import Settings

GPUTUI = [sys.executable, "-m", "gputui"]
RATE_S = 4
PEERS = f"""
import json, time, torch

def rate(work, amount):
    work(); torch.cuda.synchronize(); began, done = time.monotonic(), 0
    while time.monotonic() - began < {RATE_S}:
        for _ in range(20): work()
        torch.cuda.synchronize(); done += 20
    return done * amount / (time.monotonic() - began)

a, b = (torch.randn(8192, 8192, device="cuda") for _ in range(2))
one, product = torch.ones((), device="cuda"), 2 * 8192**3
def both(kind, scale=1): return (a * scale).to(kind), (b * scale).to(kind).t()
fp16, bf16, fp8, int8 = both(torch.float16), both(torch.bfloat16), both(torch.float8_e4m3fn), both(torch.int8, 20)
hosts = [torch.empty(2**26, dtype=torch.uint8).pin_memory() for _ in range(2)]
cards, streams = [host.cuda() for host in hosts], [torch.cuda.Stream() for _ in hosts]
def copy_in():
    with torch.cuda.stream(streams[0]): cards[0].copy_(hosts[0], non_blocking=True)
def copy_out():
    with torch.cuda.stream(streams[1]): hosts[1].copy_(cards[1], non_blocking=True)
print(json.dumps({{
    "tensor_flop_per_s": rate(lambda: torch.mm(*fp16), product),
    "bf16_flop_per_s": rate(lambda: torch.mm(*bf16), product),
    "fp8_flop_per_s": rate(lambda: torch._scaled_mm(*fp8, one, one, out_dtype=torch.bfloat16), product),
    "int8_op_per_s": rate(lambda: torch._int_mm(*int8), product),
    "pcie_in_bytes_per_s": rate(copy_in, 2**26),
    "pcie_out_bytes_per_s": rate(copy_out, 2**26),
    "pcie_both_bytes_per_s": rate(lambda: (copy_in(), copy_out()), 2**27),
}}))
"""


def as_json(*command):
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout)


def gputui(*arguments):
    return as_json(*GPUTUI, *map(str, arguments), "-g", "0", "--json")


def rates():
    own = {}
    for test, parts in (("tensor", 4), ("pcie", 2)):
        (card,) = gputui("stress", "--tests", test, "--duration", parts * RATE_S)["devices"]
        print(card["name"], test, card["verdict"], card["tests"][test]["remark"] or card["explanation"])
        own |= card["tests"][test]["rates"]
    print(f"{'':<24}{'gputui':>10}{'peer':>10}{'ratio':>7}")
    for measure, peer in as_json(sys.executable, "-c", PEERS).items():
        print(f"{measure:<24}{own.get(measure, 0):10.3g}{peer:10.3g}{own.get(measure, 0) / peer:7.2f}")


def between_two_contexts():
    id = gputui("list", "--no-opencl")["devices"][0]["id"]
    print(*pairs.copy("nvidia", [Pair(id, id)], (), 60, Settings()))


def checks():
    for flags in ([], ["--level", "quick", "--expect", "RTX 4090"]):
        began = time.monotonic()
        (card,) = gputui("check", *flags)["devices"]
        print("check", *flags, f"gave {card['verdict']} in {time.monotonic() - began:.1f} s")
        for finding in card["findings"]:
            print(f"  {finding['severity']} {finding['code']}: {finding['summary']}")
        print("  " + "; ".join(f"{one['name']} {one['measured']} of {one['expected']}" for one in card["figures"]))


if __name__ == "__main__":
    parts = {"rates": rates, "pairs": between_two_contexts, "checks": checks}
    for name in sys.argv[1:] or parts:
        parts[name]()
