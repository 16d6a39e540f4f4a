"""CMake projects, as a user would write them."""

import shutil
import subprocess

from harness import BUILD, ROOT, TOOLS, compiler

EXAMPLES = ROOT / "docs/examples"


class Project:
    def __init__(self, source, generator="Ninja", prefix=BUILD):
        self.source, self.folder = source, source / "the build"
        self.settings = [f"-G{generator}", f"-DCMAKE_PREFIX_PATH={prefix}"]
        if "Ninja" in generator:
            self.settings.append(f"-DCMAKE_MAKE_PROGRAM={TOOLS / 'ninja'}")

    @classmethod
    def example(cls, name, folder, **options):
        return cls(shutil.copytree(EXAMPLES, folder / "a folder") / name, **options)

    @classmethod
    def written(cls, folder, commands, **options):
        folder.mkdir(exist_ok=True)
        start = "cmake_minimum_required(VERSION 3.21)\nproject(p C)\n"
        (folder / "CMakeLists.txt").write_text(start + commands)
        return cls(folder, **options)

    def run(self, *command, status=0):
        result = subprocess.run(
            command, cwd=self.source, capture_output=True, text=True, check=False
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    def configure(self, *settings, status=0):
        compilers = [f"-DCMAKE_C_COMPILER={compiler('cc', 'clang')}"]
        compilers.append(f"-DCMAKE_CXX_COMPILER={compiler('c++', 'clang++')}")
        settings = [*self.settings, *(settings or compilers)]
        return self.run(TOOLS / "cmake", "-S.", "-B", self.folder, *settings, status=status)

    def build(self, *flags):
        """Whether it has compiled a model."""
        return "Compiling the model" in self.run(TOOLS / "cmake", "--build", self.folder, *flags)
