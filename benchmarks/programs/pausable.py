"""Programs for the pause benchmark. Each creates the file FOLDER/ready once it has its memory on the card.

python -m programs.pausable NAME FOLDER [ARGUMENT]
"""

import hashlib
import sys
import time
from pathlib import Path

STEPS = 1200


def _steps(folder):
    """Yield the step numbers. While the file `slowly` exists, they come slowly enough for ten pauses."""
    for step in range(STEPS):
        if step == 5:
            (folder / "ready").touch()
        time.sleep(0.05 * (folder / "slowly").exists())
        yield step


def torch_training(folder, ballast_gib="0"):
    import torch

    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True)
    ballast = torch.randint(100, (round(float(ballast_gib) * 2**30) + 1,), dtype=torch.uint8, device="cuda")
    layers = torch.nn.Linear(256, 2048), torch.nn.GELU(), torch.nn.Dropout(0.1), torch.nn.Linear(2048, 1)
    model = torch.nn.Sequential(*layers).cuda()
    optimizer, data = torch.optim.Adam(model.parameters()), torch.randn(STEPS, 16, 256)
    batches = torch.utils.data.DataLoader(data, batch_size=None, num_workers=2, pin_memory=True)
    for _, batch in zip(_steps(folder), batches, strict=True):
        batch = batch.cuda(non_blocking=True)
        optimizer.zero_grad()
        (model(batch) - batch.sin().sum(1, keepdim=True)).square().mean().backward()
        optimizer.step()
    return [one.detach().cpu().numpy() for one in (*model.parameters(), ballast[::4099])]


def jax_training(folder):
    import jax
    import numpy as np

    @jax.jit
    def step(weights, key):
        batch = jax.random.normal(key, (64, 256))
        loss = jax.grad(lambda w: ((jax.nn.gelu(batch @ w[0]) @ w[1] - jax.numpy.sin(batch).sum(1)) ** 2).mean())
        return [one - 1e-4 * slope for one, slope in zip(weights, loss(weights), strict=True)]

    weights = [jax.random.normal(jax.random.key(0), shape) / 40 for shape in ((256, 2048), (2048,))]
    for number in _steps(folder):
        weights = jax.block_until_ready(step(weights, jax.random.key(number)))
    return [np.asarray(one) for one in weights]


def filler(folder, gib):
    """Take `gib` of the card, or if that is negative, all that is free but so much. Hold it while `slowly` exists."""
    import cupy

    size_bytes = round(float(gib) * 2**30)
    memory = cupy.cuda.Memory(size_bytes if size_bytes > 0 else cupy.cuda.runtime.memGetInfo()[0] + size_bytes)
    (folder / "ready").touch()
    while (folder / "slowly").exists():
        time.sleep(0.05)
    print(f"held {memory.size / 2**30:.0f} GiB")
    return []


if __name__ == "__main__":
    arrays = globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
    Path(sys.argv[2], "result").write_text(hashlib.sha256(b"".join(one.tobytes() for one in arrays)).hexdigest())
