"""A set-up's script as it stands, and after its change.

Each file in set_ups/ is a stock script with a function `loader(root, workers)`. The changed form is
made from its comments, so the lines that the manual shows are the ones that run:

    # becomes: a line that takes the place of the next one
    # add: a further line
    # remove
"""

import ast
import os
import re
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader

import hvd_data

_CHANGE = re.compile(r"^( *)# (?:becomes: (.*)\n.*|add: (.*)|remove\n *(.*))$", re.MULTILINE)

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for its version


@dataclass(frozen=True)
class SetUp:
    file: Path

    @property
    def name(self) -> str:
        return self.file.stem

    @property
    def title(self) -> str:
        return self._docstring.splitlines()[0].rstrip(".")

    @property
    def difference(self) -> str:
        """How the changed form's samples differ, if by more than rounding."""
        return self._docstring.partition("The change alters the samples: ")[2].rstrip(".")

    @property
    def _docstring(self) -> str:
        return ast.get_docstring(ast.parse(self.file.read_text()))

    @property
    def files(self) -> str:
        """The folder of `Trees` that it reads."""
        return "cifar" if self.name.startswith("cifar") else "annotated"

    @property
    def changes(self) -> list[str]:
        """In Markdown."""
        lines = _CHANGE.findall(self.file.read_text())
        return [f"remove `{old}`" if old else f"`{new or added}`" for _, new, added, old in lines]

    def script(self, changed: bool, loader_class: Any = DataLoader) -> dict[str, Any]:
        """Its names, once it has run. It calls `loader_class` where it says `DataLoader`.

        With any other than that, it also calls hvd_data's `create_loader` in place of timm's.
        """
        source = self.file.read_text()
        if changed:
            source = _CHANGE.sub(lambda found: found[1] + (found[2] or found[3] or ""), source)
        names = {"__name__": self.name, "hvd_data": hvd_data}
        exec(compile(source, self.file, "exec"), names)
        names["DataLoader"] = loader_class
        if "create_loader" in names and loader_class is not DataLoader:
            names["create_loader"] = import_module("hvd_data.integrations.timm").create_loader
        return names


SET_UPS = [SetUp(file) for file in sorted(Path(__file__).with_name("set_ups").glob("*.py"))]


def innermost(loader: Any) -> DataLoader:
    """Inside timm's prefetcher."""
    return loader if isinstance(loader, DataLoader) else loader.loader


def path_of(loader: Any) -> str:
    """The short name of what `explain()` says."""
    explanation = innermost(loader).explain()
    if explanation.startswith("Fast path"):
        return "fast"
    return "native head" if explanation.startswith("General path with a native") else "general"
