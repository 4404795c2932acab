"""Datasets that versions 0.1 and 0.2 pickled, with all their private objects.

Those objects are only read here, by the attributes that they had then, whether they come back as
relics or as today's classes of the same name. They become the plain state of
`datasets/pickling.py`.
"""

import hashlib
import uuid
from functools import partial
from typing import Any

from hvd_data.migrations.relics import Relic

_HERE = "migrations.old_datasets"
_VIEWS = dict.fromkeys(("IntegerView", "ListView"), "datasets.list_views")

NAMES: dict[str, dict[str, str | None]] = {
    "datasets.arrays": {"ArrayImages": None},
    "datasets.cache": {"PixelCache": _HERE},
    "datasets.columns": {"Column": None},
    "datasets.deblur": {"DeblurDataset": "recipes.deblur.datasets"},
    "datasets.files": dict.fromkeys(("EncodedImages", "ImageFiles")),
    "datasets.folder": {"ImageFolder": "datasets"},
    "datasets.image_list": {"ImageList": "datasets"},
    "datasets.masked": dict.fromkeys(("Masks", "UnturnedImages")),
    "datasets.packed": {"PackedStrings": None, **_VIEWS},
    "datasets.paired": {"PairedFolder": "datasets"},
    "datasets.shard_fields": dict.fromkeys(("Numbers", "Stored")),
    "datasets.smit": dict.fromkeys(("AttributeDataset", "SmitFolder"), "recipes.smit.datasets"),
    "datasets.table": {"ImageTable": "datasets"},
    "datasets.tables.tags": {"TagVectors": None},
    "datasets.views": {"FlatViews": "recipes.paws.views"},
    "images.cache": {"PixelCache": _HERE},
    "storage.buffers": {"Buffers": None},
    "storage.disk_cache": {"DiskCache": None},
    "storage.files": {"FileSet": None},
    "storage.index_file": {"Index": None},
    "storage.loose": dict.fromkeys(("Listed", "LooseFiles")),
    "storage.packed": {"PackedStrings": None},
    "storage.parts": dict.fromkeys(("Members", "Zipped")),
    "storage.row_groups": {"GroupedColumn": None},
    "storage.shards": {"ShardTable": _HERE},
    "storage.source": dict.fromkeys(("LocalFiles", "PartSource")),
    "storage.stores.access": {"Stores": None},
    "storage.stores.contract": {"Info": _HERE},
    "storage.stores.remote": {"RemoteStore": None},
    "storage.trees": {"_member_name": None},
}

Plain = dict[str, Any]


class PixelCache(Relic):
    has = Relic  # pickles ask for this method, which is never called


class ShardTable(Relic):
    sample_name = Relic  # likewise


class Info(tuple[int, int]):
    def __new__(cls, *values: Any) -> "Info":
        return super().__new__(cls, values)


def upgraded(old: dict[str, Any]) -> tuple[Plain, dict[str, Any]]:
    """From a dataset's old attributes to its plain state, and the attributes that stay."""
    old = dict(old)
    if "inputs" in old:
        inputs, targets = old.pop("inputs"), old.pop("targets")
        return {"inputs": _images(inputs), "targets": targets and _images(targets)}, old
    if "field_parts" in old:
        del old["field_parts"]
        return _shards(old.pop("files"), old.pop("_fields")), old
    plain: Plain = {"images": _images(old.pop("files"))}
    if "_has_targets" in old:
        masks = old.pop("_masks")
        plain["masks"] = masks and {**_images(masks), "dtype": vars(masks).get("dtype")}
        plain["has_targets"] = old.pop("_has_targets")
        plain["columns"] = [
            {"values": column.values, "as_python": column._are_pythons}
            for column in old.pop("_columns")
        ]
    elif "label_columns" in old and "_values" in old:
        plain["labels"] = _labels(old.pop("_values"))
        old["target_transform"] = None  # one that was assigned to a table was never called
    elif "class_to_idx" in old and "_targets" in old:
        plain["labels"], plain["is_folder"] = old.pop("_targets"), old.pop("_is_folder", True)
        old.pop("_indices_by_path", None)
    return plain, old


def _labels(values: Any) -> Any:
    if not hasattr(values, "_ones"):
        return values
    return {name: vars(values)[f"_{name}"] for name in ("codes", "starts", "ones", "classes")}


def _images(images: Any) -> Plain:
    old = vars(images)
    if "pictures" in old:
        return {"pictures": old["pictures"]}
    if "source" not in old:  # version 0.1
        return {**_decoding(old), **_files(old["root"], old["paths"])}
    source, state = vars(old["source"]), _decoding(old)
    if "_buffers" in source:
        return {**state, "bytes": source["_buffers"]}
    part = vars(source["part"])
    state["options"] |= _storage(part)
    root = part["root"] if part["files"] is None else _in_archive(part["files"], part["_name"])
    return {**state, **_files(root, source["_named"])}


def _in_archive(files: Any, name: "partial[str]") -> str:
    """The archive's address, with the folder in it. Only the name that was shown has that."""
    address = vars(files)["addresses"][0]
    base, mark, query = address.partition("?") if "://" in address else (address, "", "")
    folders = base.count("/")
    return "/".join([base, *name.args[0].split("/")[folders + 1 :]]) + mark + query


def _files(root: str, paths: Any) -> Plain:
    packed = vars(paths)["data"], vars(paths)["offsets"]
    return {"root": root, "paths": packed, "token": uuid.uuid4().hex}


def _decoding(images: dict[str, Any]) -> Plain:
    options = {"exif": images["exif"], "reduce_to": images.get("reduce_to")}
    return {"name": images["root"], "options": {**options, "cache": _budget(images["cache"])}}


def _storage(part: dict[str, Any]) -> Plain:
    """No pickle has its `index=`."""
    owner = part if part["files"] is None else vars(part["files"])
    stores = vars(owner.get("stores") or owner["_stores"])
    return {
        "storage_options": stores["_options"] or None,
        "disk_cache": _budget(owner["disk_cache"]),
    }


def _budget(cache: Any) -> int | None:
    """Both kinds of cache were pickled as a call, with the budget first."""
    if cache is None:
        return None
    budget: int = (cache.arguments if isinstance(cache, Relic) else cache.__reduce__()[1])[0]
    return budget


def _shards(images: Any, fields: list[Any]) -> Plain:
    source, state = vars(vars(images)["source"]), _decoding(vars(images))
    part, table = vars(source["part"]), vars(source["_named"])
    state["options"] |= _storage(part)
    arrays = vars(table["_index"])["arrays"]
    digest = hashlib.sha256(arrays["file.digest"].astype("<i8").tobytes()).hexdigest()[:16]

    def stored(part: dict[str, Any]) -> Plain:
        return {"columns": list(part["_name"].args[0]), "token": uuid.uuid4().hex}

    return {
        **state,
        "shards": vars(table["files"])["addresses"],
        "length": part["_length"],
        "digest": digest,
        "image": stored(part),
        "fields": [
            {"values": field["values"]}
            if "values" in field
            else {**stored(vars(field["part"])), "suffix": field["suffix"]}
            for field in map(vars, fields)
        ],
    }
