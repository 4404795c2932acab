"""From Horovod's source package to a wheel. pip does all fetching, with the user's settings."""

import hashlib
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from hvd_data.cli.horovod_build.edits import apply_edits
from hvd_data.cli.horovod_build.log import Log
from hvd_data.cli.horovod_build.plan import HOROVOD_VERSION, SOURCE_SHA256, Plan
from hvd_data.cli.horovod_build.toolchain import find_cmake, find_torch_nccl, require_build_tools

PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input")

# The bounds are the newest major versions that were tried.
_BUILD_PACKAGES = ("setuptools>=70.1,<85", "packaging")
_CMAKE_PACKAGE = "cmake>=3.18,<5"


def build_wheel(plan: Plan, destination: Path, jobs: int, log: Log) -> Path:
    """Build in a scratch folder. The wheel appears in `destination` whole, or not at all."""
    require_build_tools(plan.toolchain.torch.cxx_standard)
    with tempfile.TemporaryDirectory(prefix="hvd_data-horovod-") as folder:
        scratch = Path(folder)
        env = _fetch_build_tools(scratch / "tools", log)
        archive = fetch_source(scratch, env, log)
        source = scratch / f"horovod-{HOROVOD_VERSION}"
        shutil.unpack_archive(archive, scratch)
        apply_edits(source, plan.edits)

        env |= plan.settings | _nccl_settings(plan)
        # MAKEFLAGS is replaced, since it may hold the options of a make that started us.
        env |= {"MAKEFLAGS": f"-j{jobs}", "CMAKE_GENERATOR": "Unix Makefiles"}
        options = ["--verbose", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
        command = [*PIP, "wheel", *options, "--wheel-dir", str(scratch), str(source)]
        log.run("Building Horovod", command, env=env, percent_in=_make_percent)

        (built,) = scratch.glob("horovod-*.whl")
        partial = Path(shutil.copyfile(built, destination / "partial"))
        return partial.replace(destination / built.name)


def fetch_source(folder: Path, env: dict[str, str], log: Log) -> Path:
    """Download the source package. pip compares the hash before it runs the package's setup.py."""
    step = "Fetching Horovod's source"
    requirements = folder / "requirements.txt"
    requirements.write_text(f"horovod=={HOROVOD_VERSION} --hash=sha256:{SOURCE_SHA256}\n")
    options = ["--require-hashes", "--no-deps", "--no-binary", "horovod", "--no-build-isolation"]
    log.run(step, [*PIP, "download", *options, "-r", str(requirements), "-d", str(folder)], env=env)
    archive = folder / f"horovod-{HOROVOD_VERSION}.tar.gz"
    if hashlib.sha256(archive.read_bytes()).hexdigest() != SOURCE_SHA256:
        raise log.failure(step, f"the SHA-256 of {archive.name} is not {SOURCE_SHA256}")
    return archive


def _fetch_build_tools(folder: Path, log: Log) -> dict[str, str]:
    """Install the tools apart from the user's packages. Returns an environment that uses them."""
    cmake = find_cmake()
    packages = _BUILD_PACKAGES if cmake else (*_BUILD_PACKAGES, _CMAKE_PACKAGE)
    options = ["--no-user", "--no-warn-conflicts", "--target", str(folder)]
    log.run("Fetching build tools", [*PIP, "install", *options, *packages])
    return os.environ | {
        "HOROVOD_CMAKE": cmake or str(folder / "cmake" / "data" / "bin" / "cmake"),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")])),
    }


def _nccl_settings(plan: Plan) -> dict[str, str]:
    """Unless the user names an NCCL, share torch's, so that a process does not hold two."""
    folder = find_torch_nccl()
    if folder is None or any(name.startswith("HOROVOD_NCCL_") for name in plan.settings):
        return {}
    return {"HOROVOD_NCCL_HOME": str(folder), "HOROVOD_NCCL_LINK": "SHARED"}


def _make_percent(line: str) -> int | None:
    found = re.match(r"\s*\[\s*(\d+)%\]", line)
    return int(found[1]) if found else None
