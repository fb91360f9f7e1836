"""Profile a small PyTorch model, on a GPU if there is one. Usage: torch_loop.py OUT CASE

It prints the FLOPs of one step, as PyTorch itself counts them.
"""

import json
import sys
import tempfile
import time

import torch
from torch import nn
from torch.profiler import ProfilerActivity, profile, schedule, tensorboard_trace_handler
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, Dataset
from torch.utils.flop_counter import FlopCounterMode

out, case = sys.argv[1:]
on_gpu = torch.cuda.is_available()
device = "cuda" if on_gpu else "cpu"
BATCH, TOKENS, WIDTH, WORDS = (32, 1024, 1024, 4096) if on_gpu else (4, 32, 64, 128)
if case == "launch_bound":
    BATCH, TOKENS = 1, 16


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        query, key, value = self.qkv(x).unflatten(-1, (3, 8, -1)).permute(2, 0, 3, 1, 4)
        return self.out(nn.functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(WIDTH), Attention()
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))

    def forward(self, x):
        x = x + self.attention(self.norm(x))
        return x + self.mlp(x)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS)
        self.blocks = nn.ModuleList(Block() for _ in range(3))

    def forward(self, tokens):
        x = self.embed(tokens)
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False) if case == "checkpoint" else block(x)
        return self.head(x).flatten(0, 1)


def convolutions():
    return nn.Sequential(
        nn.Conv2d(3, 64, 7, stride=2, padding=3),
        nn.BatchNorm2d(64),
        nn.ReLU(),
        nn.Conv2d(64, 128, 3, padding=1, groups=2),
        nn.ConvTranspose2d(128, 64, 2, stride=2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, WORDS),
    )


class Batches(Dataset):
    def __init__(self):
        tokens = torch.randint(WORDS, (BATCH, TOKENS))
        images = torch.randn(BATCH, 3, WIDTH // 4, WIDTH // 4)
        self.batch = (images, tokens[:, 0]) if case == "convolutions" else (tokens, tokens.flatten())

    def __len__(self):
        return 100

    def __getitem__(self, index):
        if case == "slow_loader":
            time.sleep(0.08)
        return self.batch


def loss_of(model, batch):
    inputs, labels = (part.to(device, non_blocking=True) for part in batch)
    with torch.autocast(device, torch.bfloat16, enabled=on_gpu):
        return nn.functional.cross_entropy(model(inputs), labels)


torch.manual_seed(0)
model = (convolutions() if case == "convolutions" else Transformer()).to(device)
batches = iter(DataLoader(Batches(), batch_size=None, pin_memory=on_gpu))
with FlopCounterMode(display=False) as counter:
    loss_of(model, next(batches)).backward()
if case == "ddp":
    store = f"file://{tempfile.mkdtemp()}/store"
    torch.distributed.init_process_group("nccl" if on_gpu else "gloo", init_method=store, rank=0, world_size=1)
    model = nn.parallel.DistributedDataParallel(model)
if case in ("compiled", "graphs"):
    model = torch.compile(model, mode="reduce-overhead" if case == "graphs" else None)
optimizer = torch.optim.AdamW(model.parameters())
cycles, is_detailed = 2 if case == "cycles" else 1, case in ("detailed", "checkpoint", "convolutions")
with profile(
    activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA] if on_gpu else [ProfilerActivity.CPU],
    schedule=schedule(wait=2, warmup=2, active=5, repeat=cycles),
    on_trace_ready=tensorboard_trace_handler(out, worker_name="host0", use_gzip=True),
    record_shapes=case != "bare",
    profile_memory=is_detailed,
    with_stack=is_detailed,
) as profiler:
    for _ in range(9 * cycles):
        optimizer.zero_grad()
        loss = loss_of(model, next(batches))
        loss.backward()
        optimizer.step()
        if case == "item":
            loss.item()
        profiler.step()
print(json.dumps({"flops_per_step": counter.get_total_flops()}))
