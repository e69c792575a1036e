"""Trains a small network with PyTorch/XLA's SPMD mode: one process on each host, and the batch split over all chips."""

import numpy as np
import torch
import torch_xla
import torch_xla.distributed.spmd as spmd
import torch_xla.runtime as runtime

runtime.use_spmd()
devices = runtime.global_runtime_device_count()
mesh = spmd.Mesh(np.arange(devices), (devices,), ("data",))
device = torch_xla.device()

torch.manual_seed(0)  # every host makes the same model and data
model = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for step in range(1, 41):
    x = torch.randn(16 * devices, 16).to(device)
    spmd.mark_sharding(x, mesh, ("data", None))
    loss = torch.nn.functional.mse_loss(model(x), x[:, :1].sin())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    torch_xla.sync()
    if step == 1 or step % 10 == 0:
        value = loss.item()  # on every host, so that all run the same programs
        if runtime.process_index() == 0:
            print(f"step {step} loss {value:.6f} on {devices} {runtime.device_type()} devices")
