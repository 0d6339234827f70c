"""Compiles the modules that have a `.pxd`. Where that fails, the same source runs uncompiled."""

import os
import runpy
import sysconfig
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PACKAGE = Path("runtimemeasure")
DECLARATIONS = sorted(PACKAGE.rglob("*.pxd"))
SOURCES = [path.with_suffix(".py") for path in DECLARATIONS if path.with_suffix(".py").exists()]
DIRECTIVES = {
    "language_level": 3,
    # The .pxd files give the C types. Annotations would refuse a subclass of str, for one.
    "annotation_typing": False,
    # Plain built-in methods are the quickest to call, and the only kind that torch.compile can replace.
    "binding": False,
    "embedsignature": True,
    "embedsignature.format": "clinic",
    "auto_pickle": False,
    "initializedcheck": False,
}
# Cython reads an attribute without a lock, which only the GIL makes safe.
CAN_COMPILE = not sysconfig.get_config_var("Py_GIL_DISABLED")


class OptionalBuild(build_ext):
    def run(self):
        extensions = runpy.run_path(str(PACKAGE / "extensions.py"))
        self.lines = {
            path: extensions["stamp_line"](path.relative_to(PACKAGE).as_posix())
            for path in DECLARATIONS + SOURCES
        }
        stamp = Path(self.get_ext_fullpath(f"{PACKAGE}.native")).with_name(extensions["STAMP"])
        stamp.unlink(missing_ok=True)
        # The extension of a module that is no longer compiled would hide its source.
        wanted = {Path(self.get_ext_fullpath(extension.name)) for extension in self.extensions}
        for path in set(stamp.parent.rglob(f"*{EXTENSION_SUFFIXES[0]}")) - wanted:
            path.unlink()
        try:
            super().run()
        except Exception as error:
            self.warn(f"runtimemeasure will run uncompiled, and more slowly: {error}")
        else:
            stamp.write_text("\n".join(self.lines.values()), encoding="utf-8")

    def forget_stale_translations(self):
        """Cython goes by time stamps, and does not notice every declaration that a module depends on."""
        for source in SOURCES:
            translation = Path(self.build_temp, source).with_suffix(".c")
            record = translation.with_suffix(".from")
            made_from = "\n".join(self.lines[path] for path in [source, *DECLARATIONS])
            if not record.exists() or record.read_text(encoding="utf-8") != made_from:
                translation.unlink(missing_ok=True)
                record.parent.mkdir(parents=True, exist_ok=True)
                record.write_text(made_from, encoding="utf-8")

    def build_extensions(self):
        from Cython.Build import cythonize

        # Fail before Cython's work, where there is no compiler or no Python.h.
        probe = Path(self.build_temp, "probe.c")
        probe.parent.mkdir(parents=True, exist_ok=True)
        probe.write_text("#include <Python.h>\n")
        self.compiler.compile([str(probe)], output_dir=self.build_temp)
        self.forget_stale_translations()
        translated = cythonize(
            list(map(str, SOURCES)), build_dir=self.build_temp, compiler_directives=DIRECTIVES, quiet=True
        )
        sources = {extension.name: extension.sources for extension in translated}
        for extension in self.extensions:
            extension.sources = sources[extension.name]
            extension.extra_compile_args = (
                ["-O2", "-g0", "-fno-plt", "-fvisibility=hidden"]
                if self.compiler.compiler_type == "unix"
                else []
            )
        self.parallel = os.cpu_count()
        super().build_extensions()


setup(
    ext_modules=[
        Extension(".".join(path.with_suffix("").parts), [str(path)]) for path in SOURCES if CAN_COMPILE
    ],
    cmdclass={"build_ext": OptionalBuild} if CAN_COMPILE else {},
)
