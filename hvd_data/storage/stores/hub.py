"""The Hugging Face Hub as a store: a dataset stays with the commit that it saw first."""

import posixpath
from typing import TYPE_CHECKING, Any, cast

from hvd_data.storage.addresses import HubPath
from hvd_data.storage.stores.clients.base import Options, children_of
from hvd_data.storage.stores.contract import Children, Info
from hvd_data.storage.stores.remote_store import RemoteStore

if TYPE_CHECKING:  # it needs huggingface_hub
    from hvd_data.storage.stores.clients.hub import HubClient


class HubStore(RemoteStore):
    """A commit never changes, so no folder is listed twice. That keeps within the rate limits."""

    def __init__(self, scheme: str, options: Options) -> None:
        super().__init__(scheme, options)
        self._commits: dict[HubPath, str] = {}
        self._trees: dict[HubPath, Children] = {}
        self._files: dict[HubPath, dict[str, Info]] = {}

    def stat(self, address: str) -> Info:
        place = self._pinned(address)
        path, name = posixpath.split(place.path)
        folder = place._replace(path=path)
        with self._lock:
            if folder not in self._files:
                listed = self._known(folder, False) or super().children(str(folder))
                self._files[folder] = dict(listed.files)
        if name not in self._files[folder]:
            raise FileNotFoundError(f"{address} does not exist")
        return self._files[folder][name]

    def read_pieces(self, address: str, edges: list[int]) -> tuple[list[bytes], Info]:
        """The version is the listing's: the CDN has tags of its own."""
        version = self.stat(address).version
        pieces, found = super().read_pieces(str(self._pinned(address)), edges)
        return pieces, Info(found.size, version)

    def children(self, address: str, deep: bool = False) -> Children:
        folder = self._pinned(address)
        with self._lock:
            if (known := self._known(folder, deep)) is not None:
                return known
            self._trees[folder] = super().children(str(folder), deep=True)
        return self.children(address, deep)

    def _known(self, folder: HubPath, deep: bool) -> Children | None:
        """From the listing of that folder, or of one above it."""
        top = folder
        while top not in self._trees:
            if not top.path:
                return None
            top = top._replace(path=posixpath.dirname(top.path))
        tree, below = self._trees[top], folder.path[len(top.path) :].lstrip("/")
        entries: list[Any] = [*((name, None) for name in tree.folders), *tree.files]
        prefix = below and f"{below}/"
        return children_of(prefix, (e for e in entries if deep or "/" not in e[0][len(prefix) :]))

    def _pinned(self, address: str) -> HubPath:
        place = HubPath.of(address)
        root = place._replace(path="")
        if root not in self._commits:
            commit = self._request(address, lambda client: cast("HubClient", client).commit(root))
            self._commits.setdefault(root, commit)
        return place._replace(revision=self._commits[root])
