"""Which folder or archive an address means."""

import os
import re
from dataclasses import dataclass, field

from hvd_data.storage.addresses import is_web, path_of, scheme_of, shown, split_query
from hvd_data.storage.errors import AccessDenied
from hvd_data.storage.stores.access import Stores
from hvd_data.storage.stores.contract import Info

_ARCHIVE = re.compile(r"\.(zip|tgz|tar(\.(gz|bz2|xz|zst|lz4))?)(?=/|$)", re.IGNORECASE)


@dataclass(frozen=True)
class Place:
    address: str = field(repr=False)  # of the folder, or of the archive
    archive: Info | None = None
    inner: str = ""  # the folder within the archive

    @property
    def name(self) -> str:
        return shown(self.address)

    @property
    def is_local_folder(self) -> bool:
        return self.archive is None and not scheme_of(self.address)


def locate(stores: Stores, address: str, has_index: bool = False) -> Place:
    """An address that leads to no file is taken for a folder, which may not exist."""
    if not scheme_of(address):
        path, inner = address, ""
        while not os.path.exists(path):
            path, name = os.path.split(path)
            inner = os.path.join(name, inner)
        if os.path.isfile(path):
            return Place(path, stores.stat(path), os.path.normpath(f"/{inner}").lstrip("/"))
        return Place(address)
    base, query = split_query(address)
    host_end = (base + "/").index("/", base.index("://") + 3)
    ends = [match.end() for match in _ARCHIVE.finditer(base, host_end)]
    for end in ends:
        archive = base[:end] + query
        try:
            info = stores.of(archive).stat(archive)
        except FileNotFoundError:
            if is_web(address):
                raise
            continue
        return Place(archive, info, path_of(base)[len(path_of(archive)) + 1 :])
    # A web server may answer for a folder with a page, and only an index can list one.
    is_folder = ends or (is_web(address) and has_index)
    return Place(address, None if is_folder else file_info(stores, address))


def file_info(stores: Stores, address: str) -> Info | None:
    """None if a URL is a folder's. Keys for `train/*` may not ask about `train` itself."""
    try:
        info = stores.of(address).stat(address)
    except (FileNotFoundError, AccessDenied) as error:
        if is_web(address) and isinstance(error, AccessDenied):
            raise
        return None
    return info if info.size or is_web(address) else None  # an empty object marks a folder
