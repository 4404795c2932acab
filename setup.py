"""Builds the compiled core where it can. The rest of the package is described in setup.cfg.

CXX, CFLAGS and LDFLAGS are honoured: point them at a libjpeg-turbo in an unusual place.
"""

import os
import shlex
import sys
from glob import glob

from setuptools import Extension, setup

NATIVE = "hvd_data/native/src"
FLAGS = [
    # Recent setuptools keep CFLAGS from C++, but that is where people name an include folder.
    *shlex.split(os.environ.get("CFLAGS", "")),
    "-std=c++17",
    "-O3",
    "-g0",
    "-fvisibility=hidden",
    # Python's own flags let an int wrap around, which keeps loops that index by one unvectorised.
    "-fno-wrapv",
    "-fstrict-overflow",
    # The same arithmetic on every processor, and loops over floats that can be vectorised.
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
]


def library(name, folders, links=()):
    """A plain shared library, called through ctypes: one build serves every Python and torch."""
    return Extension(
        f"hvd_data.native.{name}",
        sources=sorted(file for folder in folders for file in glob(f"{NATIVE}/{folder}/*.cpp")),
        include_dirs=[NATIVE],
        depends=sorted(glob(f"{NATIVE}/**/*.h", recursive=True)),
        libraries=list(links),
        language="c++",
        extra_compile_args=FLAGS,
        py_limited_api=True,
        optional=True,
    )


LIBRARIES = [
    library("libcore", ["io", "codecs", "ops", "runtime"]),
    library("libwith_jpeg", ["codecs/libjpeg"], ["jpeg"]),
]

setup(
    ext_modules=LIBRARIES if sys.platform == "linux" else [],
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
