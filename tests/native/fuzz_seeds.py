"""Writes the files that `make fuzz` starts from into the folder that its argument names."""

import sys
from pathlib import Path

from tests.native.pictures import assortment

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in assortment().items():
        (folder / name).write_bytes(content)
