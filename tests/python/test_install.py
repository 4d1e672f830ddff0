"""`cmake --install` gives a package that another project can find and use."""

import os
import re
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.unsanitized


def run(*command, env=None):
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install_and_use(root, build, folder, env=None):
    """Builds the example of docs/library.md as a project of its own, and compares its output."""
    prefix, project = folder / "prefix", folder / "project"
    run("cmake", "--install", build, "--prefix", prefix, env=env)
    blocks = dict(
        re.findall(r"```(\w+)\n(.*?)```", (root / "docs/library.md").read_text(), re.DOTALL)
    )
    project.mkdir()
    (project / "CMakeLists.txt").write_text(blocks["cmake"])
    (project / "example.cpp").write_text(blocks["cpp"])
    run("cmake", "-S", project, "-B", project / "build", f"-DCMAKE_PREFIX_PATH={prefix}", env=env)
    run("cmake", "--build", project / "build", env=env)
    assert run(project / "build/example", env=env) == blocks["text"]
    assert "cpu:" in run(prefix / "bin/mmaemu", "gemm", env=env)


def test_the_installed_package_builds_the_documented_example(root, tmp_path):
    environment = os.path.dirname(os.path.dirname(shutil.which("cmake")))
    env = os.environ | {"CMAKE_PREFIX_PATH": environment}
    install_and_use(root, root / "build/native", tmp_path, env)


@pytest.mark.full
def test_plain_cmake_with_debians_packages(root, tmp_path):
    listed = re.search(
        r"apt-get install (.*?)\ncmake", (root / "docs/library.md").read_text(), re.DOTALL
    )
    packages = [*listed[1].replace("\\", " ").split(), "catch2"]
    if (
        not shutil.which("dpkg")
        or subprocess.run(
            ["dpkg", "--status", *packages], capture_output=True, check=False
        ).returncode
    ):
        pytest.skip(f"needs Debian's {' '.join(packages)}")
    env = {"PATH": "/usr/bin:/bin", "MMAEMU_RECORDINGS": os.environ.get("MMAEMU_RECORDINGS", "")}
    build = tmp_path / "build"
    run("cmake", "-S", root, "-B", build, "-DMMAEMU_TESTS=ON", "-DMMAEMU_CUDA=OFF", env=env)
    run("cmake", "--build", build, "--parallel", str(os.cpu_count()), env=env)
    run("ctest", "--test-dir", build, "--output-on-failure", "--no-tests=error", env=env)
    assert "no CUDA backend" in run(build / "bin/mmaemu", "info", env=env)
    install_and_use(root, build, tmp_path, env)
