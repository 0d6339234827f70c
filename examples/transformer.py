"""Train a small transformer, and time every layer's forward and backward pass. Needs only PyTorch."""

import torch
from torch import nn

from runtimemeasure import manager
from runtimemeasure.pytorch import watch

GPU = torch.cuda.is_available()
DEVICE, WIDTH, BATCH, LENGTH = ("cuda", 1024, 16, 256) if GPU else ("cpu", 64, 8, 16)
TOKENS, LAYERS, STEPS, WARMUP = 64, 3, 50, 5


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(TOKENS, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, batch_first=True, norm_first=True)
            for _ in range(LAYERS)
        )
        self.head = nn.Linear(WIDTH, TOKENS)

    def forward(self, tokens):
        x = self.embed(tokens)
        for layer in self.layers:
            x = layer(x)
        return self.head(x)


def main():
    torch.manual_seed(0)
    model = Transformer().to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.1 / WIDTH)
    timer = manager.cuda_timer if GPU else manager.regular_timer
    losses = []

    watch(model, depth=1)
    manager.configure(warmup_steps=WARMUP)
    manager.enable()
    for _ in manager.steps(range(WARMUP + STEPS)):
        tokens = torch.randint(TOKENS, (BATCH, LENGTH), device=DEVICE)
        with timer("forward") as stage:
            with torch.autocast(DEVICE, torch.bfloat16, enabled=GPU):
                loss = nn.functional.cross_entropy(
                    model(tokens).flatten(0, 1), (tokens.flatten() + 1) % TOKENS
                )
            stage.next("backward")
            loss.backward()
            stage.next("optimizer")
            optimizer.step()
            optimizer.zero_grad()
        losses.append(loss.detach())

    assert losses[-1] < losses[0] / 2, "The model should have learnt to count."
    manager.print_all()


if __name__ == "__main__":
    main()
