"""A small language model on batches by length, which resumes at any number of ranks.

horovodrun -np 2 python examples/text.py --text book.txt --checkpoint run.pt
"""

import argparse
import os
import random
from pathlib import Path

import horovod.torch as hvd
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

import hvd_data

PADDING, LONGEST = 256, 256  # tokens are bytes


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.gru = nn.Embedding(PADDING + 1, 32), nn.GRU(32, 64, batch_first=True)
        self.predict = nn.Linear(64, PADDING)
        self.register_buffer("tokens_seen", torch.tensor(0))

    def forward(self, tokens):
        return self.predict(self.gru(self.embed(tokens))[0])


def read_lines(path):
    if path is not None:
        return [line[:LONGEST] for line in path.read_bytes().splitlines() if len(line) > 1]
    words, choose = b"the cat dog sees likes a small ball and".split(), random.Random(0)
    return [b" ".join(choose.choices(words, k=choose.randint(2, 20))) for _ in range(600)]


def padded(lines):
    rows = [torch.tensor(list(line)) for line in lines]
    return pad_sequence(rows, batch_first=True, padding_value=PADDING)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="one sample on each line (default: made up)")
    parser.add_argument("--checkpoint", type=Path, help="saved in each step, and resumed from")
    parser.add_argument("--epochs", type=int, default=2)
    arguments = parser.parse_args()

    world = hvd_data.init()
    hvd.init()
    torch.set_num_threads(1)
    lines = read_lines(arguments.text)
    batches = hvd_data.LengthBatchSampler(list(map(len, lines)), budget=1024)
    loader = hvd_data.Loader(lines, batch_sampler=batches, collate_fn=padded, num_workers=0)

    model = Model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    if arguments.checkpoint and arguments.checkpoint.exists():
        for name, state in torch.load(arguments.checkpoint, weights_only=True).items():
            parts[name].load_state_dict(state)
    hvd.broadcast_parameters(model.state_dict(), root_rank=0)
    optimizer = parts["optimizer"] = hvd.DistributedOptimizer(optimizer, model.named_parameters())

    while (epoch := loader.epoch) < arguments.epochs:
        for tokens in loader:
            optimizer.zero_grad()
            scores = model(tokens[:, :-1]).transpose(1, 2)
            loss = nn.functional.cross_entropy(scores, tokens[:, 1:], ignore_index=PADDING)
            loss.backward()
            optimizer.step()
            model.tokens_seen += hvd.allreduce((tokens != PADDING).sum(), op=hvd.Sum, name="seen")
            if world.rank == 0:
                print(f"epoch {epoch + 1} step {loader.step}: loss {loss.item():.2f}", flush=True)
                if arguments.checkpoint:
                    save(parts, arguments.checkpoint)
    if world.rank == 0:
        print(f"trained on {model.tokens_seen} tokens; the text has {sum(map(len, lines))}")


def save(parts, path):
    """Through another file, so that a kill leaves the last checkpoint whole."""
    torch.save({name: part.state_dict() for name, part in parts.items()}, f"{path}.new")
    os.replace(f"{path}.new", path)


if __name__ == "__main__":
    main()
