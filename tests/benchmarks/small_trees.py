"""The benchmarks' folders, from a corpus of a few generated pictures."""

from benchmarks.speed.corpus import Trees
from tests.cli.trees import write_images
from tests.native.pictures import picture


def small_trees(folder, images=12):
    corpus, scratch = folder / "corpus", folder / "scratch"
    write_images(corpus / "cifar10/train", "a/0.jpg", "a/1.jpg", "b/0.jpg", size=(32, 32))
    for made in (corpus / "photos", scratch):
        made.mkdir()
    for seed, size in enumerate([(300, 260), (270, 330), (340, 280)]):
        picture(*size, seed).save(corpus / f"photos/{seed}.JPEG")
    return Trees(scratch, corpus, 1, distinct_count=6, photos_per_core=images, cifar_count=images)
