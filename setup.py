"""Compile the Cython modules; those in cknn/_search/kernels once per SIMD level and lane type."""

import os
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

GENERATED = Path("build", "generated")
KERNELS = Path("cknn", "_search", "kernels")
# The other kernels are built for both float and double lanes.
LANE_BITS = {"byte_pack": [32], "byte_scan": [32], "intake": [64], "ranking": [64], "record": [64]}

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
    "freethreading_compatible": True,
}

# Contraction would fuse a product and a sum on some CPUs only, and change the distance of record.
COMMON_FLAGS = {
    "unix": ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing"],
    "msvc": ["/O2", "/fp:precise"],
}
AVX2_FLAGS = ["-mavx2", "-mfma", "-mbmi", "-mpopcnt"]
AVX512_FLAGS = [*AVX2_FLAGS, *(f"-mavx512{part}" for part in ("f", "bw", "dq", "vl", "vnni"))]
LEVEL_FLAGS = {
    "avx2": {"unix": AVX2_FLAGS, "msvc": ["/arch:AVX2"]},
    "avx512": {"unix": AVX512_FLAGS, "msvc": ["/arch:AVX512"]},
}


def simd_levels() -> list[str]:
    target = sysconfig.get_platform()
    if target.endswith(("x86_64", "amd64")):
        return ["baseline", "avx2", "avx512"]
    if target.endswith(("aarch64", "arm64")):
        return ["baseline", "neon"]
    return ["baseline"]


def variants(kernel: Extension) -> list[Extension]:
    """The same generated C as cknn._search.kernels.<level>_<lane type>.<name>."""
    package, name = kernel.name.rsplit(".", 1)
    extensions = []
    for level in simd_levels():
        for bits in LANE_BITS.get(name, [32, 64]):
            # A source of its own gives each variant its own object file.
            source = GENERATED / f"{name}_{level}_{bits}.c"
            text = f'#include "{Path(kernel.sources[0]).relative_to(GENERATED).as_posix()}"\n'
            if not source.exists():
                source.write_text(text)
            extension = Extension(
                f"{package}.{level}_float{bits}.{name}",
                [source.as_posix()],
                define_macros=[(f"CKNN_{level.upper()}", "1"), ("CKNN_LANE_BITS", str(bits))],
                depends=[*kernel.sources, "cknn/_search/simd.h"],
            )
            extension.simd_level = level
            extensions.append(extension)
    return extensions


def extensions() -> list[Extension]:
    found = []
    sources = sorted(path.as_posix() for path in Path("cknn").rglob("*.pyx"))
    for module in cythonize(sources, build_dir=str(GENERATED), compiler_directives=DIRECTIVES):
        is_kernel = Path(*module.name.split(".")).parent == KERNELS
        found += variants(module) if is_kernel else [module]
    return found


class BuildExtensions(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extension(self, extension: Extension) -> None:
        family = "msvc" if self.compiler.compiler_type == "msvc" else "unix"
        level_flags = LEVEL_FLAGS.get(getattr(extension, "simd_level", ""), {})
        extension.extra_compile_args = COMMON_FLAGS[family] + level_flags.get(family, [])
        extension.include_dirs = [numpy.get_include(), "cknn/_search", "cknn/distances"]
        extension.define_macros.append(("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"))
        super().build_extension(extension)

    def copy_extensions_to_source(self) -> None:
        for extension in self.extensions:
            Path(*extension.name.split(".")).parent.mkdir(exist_ok=True)
        super().copy_extensions_to_source()


setup(ext_modules=extensions(), cmdclass={"build_ext": BuildExtensions})
