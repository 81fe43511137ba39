"""Build the Cython kernels; a kernel named ``*_avx2`` or ``*_avx512`` gets that target."""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PACKAGE = Path("src/treecore")
IS_X86 = sysconfig.get_platform().endswith(("x86_64", "amd64"))
SANITIZE = os.environ.get("TREECORE_SANITIZE") == "1"
OPTIMIZATION = os.environ.get("TREECORE_OPTIMIZATION", "3")  # gcc's level; lower builds faster
# The scalar code that compilers without GNU vector extensions get, such as MSVC.
ONE_LANE = os.environ.get("TREECORE_ONE_LANE") == "1"
# Cython writes its memoryview support into this one module, rather than into every kernel.
RUNTIME_MODULE = "treecore._runtime"
CYTHON_DIRECTIVES = {
    "language_level": 3,
    "boundscheck": SANITIZE,
    "initializedcheck": SANITIZE,
    "show_performance_hints": not SANITIZE,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
}

# Fused multiply-add rounds differently, so it would make models depend on the CPU.
GNU_FLAGS = [f"-O{OPTIMIZATION}", "-g0", "-ffp-contract=off", "-fno-math-errno"]
GNU_FLAGS += ["-Wno-psabi", "-Wno-unused-function"]
MSVC_FLAGS = ["/O2", "/fp:precise"]
# Instrumented code compiles in a third of the time at -O0.
SANITIZER_FLAGS = ["-O0", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
TARGET_FLAGS = {
    "avx2": {"gnu": ["-mavx2"], "msvc": ["/arch:AVX2"]},
    "avx512": {
        "gnu": ["-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq"],
        "msvc": ["/arch:AVX512"],
    },
}


def get_target(name: str) -> str:
    return name.rpartition("_")[2]


class BuildKernels(build_ext):
    """Cythonize and compile on every core, with flags for the compiler in use."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.process_cpu_count()

    def run(self) -> None:
        # Not when this file is loaded, because metadata and the sdist need no C source.
        translated = cythonize(
            self.extensions,
            nthreads=self.parallel,
            shared_utility_qualified_name=RUNTIME_MODULE,
            build_dir="build/sanitized" if SANITIZE else "build/cython",
            include_path=["src"],
            compiler_directives=CYTHON_DIRECTIVES,
        )
        # setuptools keeps state on the original objects, and cythonize returns copies.
        originals = {extension.name: extension for extension in self.extensions}
        self.extensions = [originals[extension.name] for extension in translated]
        for original, extension in zip(self.extensions, translated, strict=True):
            vars(original).update(vars(extension))
        super().run()

    def build_extension(self, ext: Extension) -> None:
        family = "msvc" if self.compiler.compiler_type == "msvc" else "gnu"
        ext.extra_compile_args = [
            *(MSVC_FLAGS if family == "msvc" else GNU_FLAGS),
            *TARGET_FLAGS.get(get_target(ext.name), {}).get(family, []),
        ]
        if SANITIZE:
            ext.extra_compile_args += SANITIZER_FLAGS
            ext.extra_link_args = SANITIZER_FLAGS
        super().build_extension(ext)


def create_extensions() -> list[Extension]:
    # The search kernels are the largest, so they start first and the cores finish together.
    paths = sorted(PACKAGE.rglob("*.pyx"), key=lambda path: (path.parent != PACKAGE, path))
    kernels = [
        Extension(
            ".".join(path.relative_to("src").with_suffix("").parts),
            [path.as_posix()],
            include_dirs=[(PACKAGE / "_common").as_posix()],
            define_macros=[("TREECORE_ONE_LANE", "1")] if ONE_LANE else [],
        )
        for path in paths
        if (IS_X86 and not ONE_LANE) or get_target(path.stem) not in TARGET_FLAGS
    ]
    # Cython names the module after the file, which would otherwise be the top-level "_runtime".
    return [*kernels, Extension(RUNTIME_MODULE, [f"build/{RUNTIME_MODULE}.c"])]


if __name__ == "__main__":  # cythonize's worker processes import this file
    setup(cmdclass={"build_ext": BuildKernels}, ext_modules=create_extensions())
