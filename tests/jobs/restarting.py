"""A torchrun job whose first attempt fails while rank 1 is in an exchange, and leaves its keys."""

import json
import os
import sys
import time
from pathlib import Path

import torch

import hvd_data

folder, rank = Path(sys.argv[1]), hvd_data.init().rank
loader = hvd_data.Loader(range(8), 2, num_workers=0)
seen = torch.cat(list(loader))
if not (folder / f"tried{rank}").exists():
    (folder / f"tried{rank}").touch()
    if rank == 0:
        time.sleep(1)
        sys.exit(1)
    seen = -seen
gathered = loader.gather(seen).tolist()
report = {"restarts": int(os.environ["TORCHELASTIC_RESTART_COUNT"]), "gathered": gathered}
(folder / f"rank{rank}.json").write_text(json.dumps(report))
