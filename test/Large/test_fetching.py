"""A project that takes onnxc by its git URL. It builds the last commit from nothing."""

from harness import ROOT
from projects import Project


def test_fetch_content(tmp_path):
    project = Project.example("two_models", tmp_path)
    fetch = f"""include(FetchContent)
        FetchContent_Declare(onnxc GIT_REPOSITORY "file://{ROOT}" GIT_TAG HEAD)
        FetchContent_MakeAvailable(onnxc)"""
    lists = project.source / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace("find_package(onnxc REQUIRED)", fetch))
    project.configure()
    project.build()
    assert project.run(project.folder / "two_models") == "falling\n"
