"""Archives and shards, written by the programs and libraries that users have."""

import io
import shutil
import subprocess
import tarfile

from PIL import Image

from tests.datasets.making import noise
from tests.launching import unavailable


def run(folder, program, *arguments):
    if shutil.which(program) is None:
        unavailable(f"needs the program {program}")
    subprocess.run([program, *map(str, arguments)], cwd=folder, check=True, capture_output=True)


def write_tar(path, members, mode="w", **options):
    with tarfile.open(path, mode, **options) as archive:
        for name, data in members:
            header = tarfile.TarInfo(name)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return path


def write_webdataset(folder, samples, per_shard):
    import webdataset

    folder.mkdir(exist_ok=True)
    with webdataset.ShardWriter(f"{folder}/train-%03d.tar", per_shard, verbose=0) as writer:
        for number, sample in enumerate(samples):
            writer.write({"__key__": f"{number:06}", **sample})
    return folder


def write_parquet(folder, images, labels, classes, per_shard, older=None, **columns):
    """As `datasets` writes it today, or with the options `older` of pyarrow's writer."""
    import datasets
    import pyarrow.parquet

    datasets.disable_progress_bars()
    cells = [{"bytes": image, "path": None} for image in images]
    table = datasets.Dataset.from_dict({"image": cells, "label": labels, **columns})
    table = table.cast_column("image", datasets.Image())
    table = table.cast_column("label", datasets.ClassLabel(names=classes))
    folder.mkdir(exist_ok=True)
    for number, start in enumerate(range(0, len(table), per_shard)):
        path = folder / f"train-{number:03}.parquet"
        table.select(range(start, min(start + per_shard, len(table)))).to_parquet(path)
        if older is not None:
            pyarrow.parquet.write_table(pyarrow.parquet.read_table(path), path, **older)
    return folder


def picture(seed):
    file = io.BytesIO()
    Image.fromarray(noise(seed)).save(file, "PNG")
    return file.getvalue()


def numbered_shards(folder, count, label=int):
    """Three tars, in which each sample's class is `label` of its number."""
    samples = ({"png": picture(n), "cls": label(n)} for n in range(count))
    return write_webdataset(folder, samples, count // 3)
