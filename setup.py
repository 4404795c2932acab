"""Builds the compiled core where it can. The rest of the package is described in setup.cfg.

CXX, CFLAGS and LDFLAGS are honoured: point them at a libjpeg-turbo in an unusual place.
"""

import os
import shlex
import sys
import tempfile
from glob import glob
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, ExecError

SOURCES = "hvd_data/fast/native"
FLAGS = [
    "-std=c++17",
    "-O3",
    "-g0",
    "-fvisibility=hidden",
    # The same arithmetic on every processor, and loops over floats that can be vectorised.
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
]
PROBE = """
#include <cstdio>
#include <jpeglib.h>
int main() {
  jpeg_decompress_struct info;
  jpeg_crop_scanline(&info, 0, 0);
  jpeg_mem_src(&info, 0, 0);
}
"""


class BuildCore(build_ext):
    def build_extension(self, extension):
        # Recent setuptools keep CFLAGS from C++, but that is where people name an include folder.
        extension.extra_compile_args[:0] = shlex.split(os.environ.get("CFLAGS", ""))
        if self.finds_libjpeg_turbo(extension.extra_compile_args):
            extension.define_macros.append(("HVD_LIBJPEG", None))
            extension.libraries.append("jpeg")
        else:
            print("No libjpeg-turbo: Pillow will decode progressive JPEG.", file=sys.stderr)
        super().build_extension(extension)

    def finds_libjpeg_turbo(self, flags):
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.cpp")
            source.write_text(PROBE)
            try:
                objects = self.compiler.compile(
                    [os.fspath(source)], output_dir=folder, extra_postargs=flags
                )
                self.compiler.link_shared_object(
                    objects,
                    os.path.join(folder, "probe.so"),
                    libraries=["jpeg"],
                    extra_postargs=["-Wl,--no-undefined"],
                    target_lang="c++",
                )
            except (CCompilerError, ExecError):
                return False
        return True


# A plain shared library, called through ctypes: one build serves every Python and every torch.
core = Extension(
    "hvd_data.fast.native.core",
    sources=sorted(glob(f"{SOURCES}/*.cpp")),
    depends=sorted(glob(f"{SOURCES}/*.h")),
    language="c++",
    extra_compile_args=FLAGS,
    py_limited_api=True,
    optional=True,
)

setup(
    ext_modules=[core] if sys.platform == "linux" else [],
    cmdclass={"build_ext": BuildCore},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
