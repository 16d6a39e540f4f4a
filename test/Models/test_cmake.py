"""The CMake package."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest

import onnxc
from emulated import tool, wine
from harness import BUILD, ROOT, TOOLS, graph, noise
from projects import Project
from rehosted import dump

GENERATORS = ["Ninja", "Ninja Multi-Config"] + ["Unix Makefiles"] * bool(shutil.which("make"))
FIND = "find_package(onnxc REQUIRED)\n"
MAIN = """#include <m.h>
int main(void) {
  static float x[64] = {1}, y[64];
  onnxc_context *context;
  return onnxc_create(m_model(), NULL, &context) || m_run(context, x, y) || y[5] != 3;
}"""


def write_model(folder, **options):
    folder.mkdir(exist_ok=True)
    model = graph("y = MatMul (x, w)", {"x": noise(1, 64)}, w=np.full((64, 64), 3, np.float32))
    onnx.save(model, folder / "my model.onnx", **options)
    (folder / "main.c").write_text(MAIN)
    return folder


def program(project, name):
    [found] = (path for path in project.folder.glob(f"**/{name}") if path.is_file())
    return found


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("installed")
    subprocess.check_output([TOOLS / "cmake", "--install", BUILD, "--prefix", prefix])
    yield prefix
    shutil.rmtree(prefix)


def test_a_program_links_the_installed_library(tmp_path, installed):
    project = Project.example("library", tmp_path, prefix=installed)
    project.configure(f"-DCMAKE_CXX_COMPILER={TOOLS / 'clang++'}")
    project.build()
    precompile, artifact = program(project, "precompile"), tmp_path / "m.so"
    assert "launches for" in project.run(precompile, "../demo/strokes.onnxtxt", artifact)
    image = np.eye(5, dtype=np.float32)[None, None]
    assert onnxc.Session(artifact).run(None, {"image": image})[0].argmax() == 2
    assert "absent.onnx" in project.run(precompile, "absent.onnx", artifact, status=1)


def test_the_installed_python_package_finds_its_compiler(installed):
    [packages] = installed.glob("lib/python*/site-packages")
    command = [sys.executable, "-c", "import onnxc; print(onnxc.prefix())"]
    found = subprocess.check_output(command, env={"PYTHONPATH": str(packages)}, text=True)
    assert found == f"{installed}\n"


@pytest.mark.one_quick_case
@pytest.mark.parametrize("example", ["demo", "two_models"])
def test_the_examples(tmp_path, example):
    project = Project.example(example, tmp_path)
    project.configure()
    project.build()
    found = re.findall(r"vertical|rising|falling", project.run(program(project, example)))
    assert found == {"demo": ["vertical", "rising"], "two_models": ["falling"]}[example]


@pytest.mark.parametrize("generator", GENERATORS)
def test_a_model_is_compiled_again_only_when_a_source_changes(tmp_path, installed, generator):
    folder = write_model(tmp_path / "a b", save_as_external_data=True, location="my data")
    (folder / "tuning.json").write_text('{"version": 1, "records": []}')
    commands = """onnxc_add_model(m MODEL "my model.onnx" TUNING tuning.json WEIGHTS external)
        add_executable(app main.c)
        target_link_libraries(app PRIVATE m)"""
    project = Project.written(folder, FIND + commands, generator=generator, prefix=installed)
    project.configure()
    assert project.build()
    project.run(program(project, "app"))
    for source in "my model.onnx", "my data", "tuning.json", installed / "bin/onnxc":
        assert not project.build()
        os.utime(folder / source)
        assert project.build()
    os.utime(folder / "main.c")
    project.configure()
    assert not project.build()


def test_a_model_that_a_rule_makes(tmp_path):
    commands = """add_custom_command(OUTPUT made.onnx VERBATIM
          COMMAND ${CMAKE_COMMAND} -E copy "${CMAKE_SOURCE_DIR}/my model.onnx" made.onnx)
        onnxc_add_model(m MODEL made.onnx SHARED)"""
    project = Project.written(write_model(tmp_path), FIND + commands)
    project.configure()
    project.build()
    artifact = project.folder / "libm.so"
    assert "x86-64-v4,x86-64-v3+avxvnni,x86-64-v3,x86-64-v2" in project.run(
        onnxc.prefix() / "bin/onnxc", "inspect", artifact
    )
    assert onnxc.Session(artifact).run(None, {"x": np.ones((1, 64), np.float32)})[0][0, 0] == 192


@pytest.mark.parametrize("kind", ["", "SHARED"])
def test_an_installed_model_needs_no_onnxc(tmp_path, kind):
    commands = f"""onnxc_add_model(m MODEL "my model.onnx" WEIGHTS external CPU native {kind})
        set_target_properties(m PROPERTIES OUTPUT_NAME mine)
        onnxc_install_model(m EXPORT mine)
        install(EXPORT mine FILE mineConfig.cmake NAMESPACE mine:: DESTINATION lib/cmake/mine)"""
    maker, prefix = Project.written(write_model(tmp_path / "a"), FIND + commands), tmp_path / "p q"
    maker.configure()
    maker.build()
    maker.run(TOOLS / "cmake", "--install", maker.folder, "--prefix", prefix)
    shutil.rmtree(maker.source)
    assert (prefix / "include/onnxc/runtime.hpp").exists()

    commands = f"""find_package(mine REQUIRED)
        set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "{prefix}/bin")
        add_executable(app main.c)
        target_link_libraries(app PRIVATE mine::m)"""
    user = Project.written(write_model(tmp_path / "b"), commands, prefix=prefix)
    user.configure()
    user.build()
    user.run(prefix / "bin/app")


def test_ctest_checks_a_model_against_its_data(tmp_path):
    for name, value in ("right", 192), ("wrong", 191):
        (tmp_path / name).mkdir()
        for file, fill in ("input_0.pb", 1), ("output_0.pb", value):
            tensor = onnx.numpy_helper.from_array(np.full((1, 64), fill, np.float32))
            onnx.save_tensor(tensor, tmp_path / name / file)
    commands = """enable_testing()
        onnxc_add_model(m MODEL "my model.onnx" WEIGHTS external)
        onnxc_add_model_test(m DATA right wrong)
        onnxc_add_model(lax MODEL "my model.onnx" SHARED)
        onnxc_add_model_test(lax DATA wrong TOLERANCE 0.01)"""
    project = Project.written(write_model(tmp_path), FIND + commands)
    project.configure()
    project.build()
    log = project.run(TOOLS / "ctest", "--test-dir", project.folder, status=8)
    results = dict(re.findall(r"#\d: (\S+) [.* ]+(\w+)", log))
    assert results == {"m.right": "Passed", "m.wrong": "Failed", "lax.wrong": "Passed"}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("onnxc_add_model(m DIMS n=1)", "MODEL is required"),
        ("onnxc_add_model(m MODLE x)", "unknown arguments: MODLE x"),
        ("onnxc_add_model(m MODEL absent.onnx)", "there is no file"),
        ("onnxc_add_model(m MODEL SUMS TUNING absent.json)", "there is no file"),
        ("onnxc_add_model(m MODEL SUMS EP)", "no value for EP"),
        ("onnxc_add_model(m MODEL SUMS CPU pentium9)", "unknown CPU 'pentium9'"),
        ("onnxc_add_model(m MODEL SUMS DIMS batch=1)", "'batch'"),
        ("onnxc_add_model(m MODEL SUMS MEMORY_BUDGET lots)", "takes a size"),
        ("onnxc_add_model(m MODEL later.onnx DEPENDS maker DIMS n)", "--dim takes"),
        ("onnxc_add_model_test(m DATA d)", "not a target of onnxc_add_model"),
        ("onnxc_add_model(m MODEL SUMS)\nonnxc_add_model_test(m DATA d)", "output_0.pb"),
    ],
)
def test_a_mistake_is_reported_when_configuring(tmp_path, call, message):
    call = call.replace("SUMS", f'"{ROOT}/test/Runtime/sums.onnxtxt"')
    assert message in " ".join(Project.written(tmp_path, FIND + call).configure(status=1).split())


def test_each_flag_of_compile_has_a_keyword(shop):
    flags = set(
        re.findall(r"^ +(?:-\w, +)?--([\w-]+)", shop.cli("compile", "--help"), re.MULTILINE)
    )
    text = (ROOT / "lib/cmake/onnxcFlags.cmake").read_text()
    words = re.findall(r"[A-Z_0-9]+", " ".join(re.findall(r"set\((?:s\w+|lists) ([^)]*)", text)))
    keywords = {word.lower().replace("_", "-") for word in words}
    own = {"help", "output", "name", "depfile", "check", "cpu", "link", "emit", "stop-after"}
    assert {flag for flag in flags if not {flag, flag + "s"} & keywords} == own


def test_the_triple_comes_from_the_toolchain_file(tmp_path):
    (write_model(tmp_path) / "arm.cmake").write_text(
        f"""set(CMAKE_SYSTEM_NAME Linux)
        set(CMAKE_SYSTEM_PROCESSOR aarch64)
        set(CMAKE_C_COMPILER "{TOOLS}/clang")
        set(CMAKE_C_FLAGS_INIT "--no-default-config --target=aarch64-linux-gnu -mcpu=cortex-a76")
        set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)"""
    )
    project = Project.written(tmp_path, FIND + 'onnxc_add_model(m MODEL "my model.onnx")')
    project.configure("--toolchain", "arm.cmake")
    project.build()
    assert "AArch64" in project.run(TOOLS / "llvm-readelf", "-h", project.folder / "libm.a")
    assert b"cortex-a76" in (project.folder / "libm.a").read_bytes()


@pytest.mark.parametrize(
    ("settings", "triple"),
    [
        (
            "SYSTEM_NAME Android, SYSTEM_VERSION 1, SYSTEM_PROCESSOR aarch64",
            "aarch64-unknown-linux-android",
        ),
        (
            "SYSTEM_NAME Linux, C_COMPILER_TARGET aarch64-none-linux-android24",
            "aarch64-unknown-linux-android",
        ),
        ("SYSTEM_NAME Linux, SYSTEM_PROCESSOR armv7l", "armv7-unknown-linux-gnueabihf"),
        (
            "SYSTEM_NAME Darwin, SYSTEM_PROCESSOR arm64, OSX_DEPLOYMENT_TARGET 13.1",
            "arm64-apple-macos13.1",
        ),
        (
            "SYSTEM_NAME iOS, OSX_SYSROOT ${CMAKE_CURRENT_LIST_DIR}/iPhoneSimulator17.0.sdk",
            "arm64-apple-ios14.0-simulator",
        ),
        ("SYSTEM_NAME Emscripten, SYSTEM_PROCESSOR x86", "wasm32-unknown-unknown"),
    ],
)
def test_the_toolchains_of_other_systems(tmp_path, settings, triple):
    """Their compilers are not here, and CMake is told not to try this one."""
    (write_model(tmp_path) / "iPhoneSimulator17.0.sdk/usr/lib").mkdir(parents=True)
    settings += f', C_COMPILER "{TOOLS}/clang", C_COMPILER_ID_RUN ON, C_COMPILER_FORCED ON'
    settings += f', AR "{TOOLS}/llvm-ar", RANLIB "{TOOLS}/llvm-ranlib", INSTALL_NAME_TOOL unused'
    lines = (f"set(CMAKE_{setting})\n" for setting in settings.split(", "))
    (tmp_path / "other.cmake").write_text("".join(lines))
    project = Project.written(tmp_path, FIND + 'onnxc_add_model(m MODEL "my model.onnx")')
    project.configure("--toolchain", "other.cmake", f"-Donnxc_DIR={BUILD}/lib/cmake/onnxc")
    project.build()
    assert triple.encode() + b"\0" in (project.folder / "libm.a").read_bytes()


@pytest.mark.parametrize("kind", ["", "SHARED WEIGHTS external"])
def test_mingw_builds_the_demo(tmp_path, kind):
    project = Project.example("demo", tmp_path)
    lists = project.source / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace(" MODEL ", f" {kind} MODEL "))
    project.configure(
        "-DCMAKE_SYSTEM_NAME=Windows", f"-DCMAKE_C_COMPILER={tool('x86_64-w64-mingw32-gcc')}"
    )
    project.build()
    assert "image 1: rising" in project.run(*wine(), project.folder / "demo.exe")
    if kind:
        exports = dump("readobj", project.folder / "libstrokes.dll", "--coff-exports")
        assert re.findall(r"Name: (\w+)", exports) == ["onnxc_entry", "strokes_model"]
