"""Compile the Cython modules; each *_simd.pyx once for every SIMD level and lane type."""

import os
import re
import shutil
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build import build
from setuptools.command.build_ext import build_ext
from setuptools.modified import newer

GENERATED = Path("build", "generated")
SOURCES = sorted(Path("cknn").rglob("*.pyx"))
HEADER_FOLDER = Path("cknn", "_search", "simd")

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
    # Built-in functions spare each module a copy of Cython's function type; the signatures are kept as text.
    "binding": False,
    "embedsignature": True,
    "embedsignature.format": "clinic",
    "freethreading_compatible": True,
}

COMMON_FLAGS = {
    "unix": [
        "-O3",
        "-ffp-contract=off",  # fusing a product and a sum on some CPUs only would change the distances
        "-fno-math-errno",
        "-fno-trapping-math",
        "-fno-strict-aliasing",
    ],
    # C11 mode brings the standard preprocessor, which simd.h needs.
    "msvc": ["/O2", "/fp:precise", "/std:c11", "/D_USE_MATH_DEFINES"],
}
AVX2_FLAGS = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512_FLAGS = [*AVX2_FLAGS, *(f"-mavx512{part}" for part in ("f", "bw", "dq", "vl", "vnni"))]
LEVEL_FLAGS = {
    "avx2": {"unix": AVX2_FLAGS, "msvc": ["/arch:AVX2"]},
    "avx512": {"unix": AVX512_FLAGS, "msvc": ["/arch:AVX512"]},
    "neondot": {"unix": ["-DCKNN_NEON", "-march=armv8.2-a+dotprod"]},
}

# On macOS, ARCHFLAGS overrides the interpreter's own architecture, and either may name two.
TARGET = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()
FOR_X86 = any(name in TARGET for name in ("x86_64", "amd64", "universal2"))
FOR_ARM = any(name in TARGET for name in ("aarch64", "arm64", "universal2"))
LEVELS = ["baseline", *(["avx2", "avx512"] if FOR_X86 else []), *(["neon"] if FOR_ARM else [])]
if FOR_ARM and TARGET.startswith("linux"):
    LEVELS.append("neondot")


class Module(Extension):
    """A compiled module. Its source is the .pyx until `use_generated_c`, so an sdist needs no translation."""

    def __init__(self, source: Path, level: str | None = None, lane_bits: str | None = None) -> None:
        names = source.with_suffix("").parts
        macros = [("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")]
        if level:
            names = ("cknn", "_kernels", f"{level}_float{lane_bits}", *names[-2:])
            macros += [(f"CKNN_{level.upper()}", "1"), ("CKNN_LANE_BITS", lane_bits)]
        super().__init__(".".join(names), [source.as_posix()], define_macros=macros)
        self.generated = generated_c(source)
        self.level = level

    def use_generated_c(self) -> None:
        source = self.generated
        if self.level:
            # A source in a folder of its own gives each variant its own object file and, with MSVC, .lib.
            source = GENERATED.joinpath(*self.name.split(".")).with_suffix(".c")
            if not source.exists():
                source.parent.mkdir(parents=True, exist_ok=True)
                source.write_text(f'#include "{self.generated.relative_to(GENERATED).as_posix()}"\n')
        self.sources = [source.as_posix()]
        self.depends = [
            path.as_posix() for path in (self.generated, Path("setup.py"), *headers_of(self.generated))
        ]


def generated_c(source: Path) -> Path:
    return GENERATED / source.with_suffix(".c")


def headers_of(source: Path) -> set[Path]:
    """The project's headers that a C file includes, directly or not."""
    named = re.findall(r'^#include "(\w+\.h)"', source.read_text(encoding="utf-8"), re.MULTILINE)
    direct = {HEADER_FOLDER / name for name in named if (HEADER_FOLDER / name).exists()}
    return direct.union(*map(headers_of, direct))


def modules(source: Path) -> list[Module]:
    if not source.stem.endswith("_simd"):
        return [Module(source)]
    lane_bits = re.findall(r"float(\d+)", source.read_text(encoding="utf-8").partition("\n")[0])
    return [Module(source, level, bits) for level in LEVELS for bits in lane_bits]


def compiler_flags(family: str, level: str | None) -> list[str]:
    level_flags = LEVEL_FLAGS.get(level, {}).get(family, [])
    if FOR_X86 and FOR_ARM:
        level_flags = [word for flag in level_flags for word in ("-Xarch_x86_64", flag)]
    # The interpreter's own flags ask for debug information, which is slow to make and larger than the code.
    is_debugged = any(flag.startswith("-g") for flag in os.environ.get("CFLAGS", "").split())
    debug_flags = ["-g0"] if family == "unix" and not is_debugged else []
    return COMMON_FLAGS[family] + level_flags + debug_flags


class Build(build):
    def run(self) -> None:
        # A wheel takes all that is in this folder, even modules that have since left the source.
        shutil.rmtree(Path(self.build_lib, "cknn"), ignore_errors=True)
        super().run()


class BuildExtensions(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()
        self.include_dirs += [numpy.get_include(), str(HEADER_FOLDER), str(GENERATED)]

    def run(self) -> None:
        cythonize(
            [source.as_posix() for source in SOURCES],
            build_dir=str(GENERATED),
            compiler_directives=DIRECTIVES,
            nthreads=self.parallel,
            force=self.force or any(newer("setup.py", c) for c in map(generated_c, SOURCES) if c.exists()),
        )
        super().run()

    def build_extension(self, extension: Module) -> None:
        family = "msvc" if self.compiler.compiler_type == "msvc" else "unix"
        extension.extra_compile_args = compiler_flags(family, extension.level)
        extension.use_generated_c()
        super().build_extension(extension)

    def copy_extensions_to_source(self) -> None:
        for extension in self.extensions:
            Path(*extension.name.split(".")).parent.mkdir(parents=True, exist_ok=True)
        super().copy_extensions_to_source()


# Cython's worker processes may import this file.
if __name__ == "__main__":
    setup(
        ext_modules=[module for source in SOURCES for module in modules(source)],
        cmdclass={"build": Build, "build_ext": BuildExtensions},
    )
