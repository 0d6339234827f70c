"""Time each layer of a PyTorch transformer, eagerly and as a CUDA graph. Needs PyTorch and CuPy."""

import torch
from torch import nn

from runtimemeasure import manager

WIDTH, LAYERS, PASSES = 1024, 3, 200


class Layer(nn.Module):
    def __init__(self, name):
        super().__init__()
        self.name = name
        self.attention = nn.MultiheadAttention(WIDTH, 16, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))
        self.norms = nn.ModuleList([nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)])

    def forward(self, x):
        with manager.cuda_timer(self.name), manager.cuda_timer("attention") as stage:
            normal = self.norms[0](x)
            x = x + self.attention(normal, normal, normal, need_weights=False)[0]
            stage.next("mlp")
            return x + self.mlp(self.norms[1](x))


@torch.no_grad()
def main():
    model = nn.Sequential(*(Layer(f"layer {index}") for index in range(LAYERS))).cuda().half().eval()
    x = torch.randn(1, 128, WIDTH, device="cuda", dtype=torch.half)
    expected = model(x)  # Untimed, and loads every kernel.

    manager.enable()
    for _ in range(PASSES):
        with manager.cuda_timer("eager"):
            eager = model(x)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph), manager.cuda_timer("graph"):
        replayed = model(x)
    for _ in range(PASSES):
        graph.replay()

    torch.testing.assert_close(eager, expected)
    torch.testing.assert_close(replayed, expected)
    print("Where `host` is close to `total`, the GPU is waiting for Python. A graph removes that.\n")
    manager.print_all()


if __name__ == "__main__":
    main()
