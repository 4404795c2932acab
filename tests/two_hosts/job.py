"""What must hold for four ranks on the hosts `first` and `second`. run.sh starts it."""

import os
import socket
import sys
from itertools import chain
from pathlib import Path

from PIL import Image

IMAGES = 48
BATCH_SIZE = 3


def prepare(root):
    """A class for each image, so that a label says which image it is."""
    for index in range(IMAGES):
        (root / f"{index:02}").mkdir(parents=True)
        Image.new("RGB", (32, 24), (index, 0, 0)).save(root / f"{index:02}" / "image.png")


def check(root):
    import horovod.torch as hvd
    import torch
    from torchvision import transforms

    import hvd_data

    world = hvd_data.init()
    places = hvd.allgather_object((world.rank, socket.gethostname(), world.local_rank))
    assert places == [(0, "first", 0), (1, "first", 1), (2, "second", 0), (3, "second", 1)], places
    assert (world.size, world.local_size, world.backend) == (4, 2, "horovod"), world

    dataset = hvd_data.ImageFolder(root, transforms.ToTensor(), cache="16MB")
    cache = dataset.files.cache

    def labels_of_steps(loader):
        steps = []
        for images, labels in loader:
            assert torch.equal((images[:, 0, 0, 0] * 255).round().long(), labels)
            steps.append(labels.tolist())
        return steps

    # Evaluation comes first: a training loader reads ahead into its next epoch's shard.
    evaluation = hvd_data.Loader(dataset, BATCH_SIZE, mode="val", shard=True)
    gathered = evaluation.gather(torch.cat([labels for _, labels in evaluation]))
    assert gathered.tolist() == list(range(IMAGES)), gathered
    after_own_shards = hvd.allgather_object(cache.used_bytes)

    shards = hvd.allgather_object(labels_of_steps(hvd_data.Loader(dataset, BATCH_SIZE)))
    steps = [sorted(chain(*batches)) for batches in zip(*shards, strict=True)]
    assert sorted(chain(*steps)) == list(range(IMAGES)), shards

    # One process that reads everything gives the reference, and fills its host's cache.
    alone = hvd_data.Loader(dataset, BATCH_SIZE * 4, world=hvd_data.World(0, 1))
    assert steps == [sorted(step) for step in labels_of_steps(alone)]
    hvd.barrier()
    after_everything = hvd.allgather_object(cache.used_bytes)

    copies = hvd.allgather_object(os.fstat(cache.memory.descriptor).st_ino)
    assert copies[0] == copies[1] != copies[2] == copies[3], copies
    assert len(set(after_own_shards)) == 1, after_own_shards
    assert after_own_shards[0] > 0
    assert after_everything == [2 * used for used in after_own_shards], after_everything

    if world.rank == 0:
        sys.stdout.write("ranks, local ranks, shards, gather and one cache for each host: right\n")


if __name__ == "__main__":
    {"prepare": prepare, "check": check}[sys.argv[1]](Path(sys.argv[2]))
