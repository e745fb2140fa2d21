"""The project as pip installs it, used outside the checkout."""

import os
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest
from doors import masks_in, python

REPOSITORY = Path(__file__).resolve().parents[1]
PIP = ["-m", "pip", "--disable-pip-version-check"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    copy = tmp_path_factory.mktemp("source") / "repository"
    shutil.copytree(REPOSITORY, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "runs", "demo"))
    for words in ("init -q", "add .", "-c user.name=test -c user.email=test@example.invalid commit -qm all"):
        subprocess.run(["git", *words.split()], cwd=copy, check=True)
    return copy


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_segmenting_and_training_work_from_an_install(way, source, phantoms, tmp_path):
    wanted = f"git+{source.as_uri()}"
    if way == "wheel":
        python(*PIP, "wheel", "--no-deps", "--no-build-isolation", source, "-w", tmp_path)
        (wanted,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", symlinks=True)
    programs, (packages,) = tmp_path / "env" / "bin", (tmp_path / "env").glob("lib/*/site-packages")
    # Lends our dependencies. The editable install of the checkout is a .pth file there, which is not followed.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    def run(program, *arguments):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        subprocess.run([programs / program, *map(str, arguments)], cwd=tmp_path, env=environment, check=True)

    run("python", *PIP, "install", "--quiet", "--no-deps", "--no-build-isolation", "--ignore-installed", wanted)
    assert {path.name for path in packages.iterdir() if "." not in path.name} == {"busnet"}
    for package in ("networks", "transforms", "pipeline"):
        files = [
            {p.relative_to(root) for p in (root / package).rglob("*.*") if p.suffix != ".pyc"}
            for root in (source, packages / "busnet")
        ]
        assert files[0] == files[1]

    run("busnet", "segment", phantoms / "images" / "synthetic_000.png", "-o", "out")
    assert masks_in(tmp_path / "out")[0].any()
    config = packages / "busnet" / "bundles" / "busnet_breast_ultrasound" / "configs" / "train.json"
    run(
        "python",
        "-m",
        "monai.bundle",
        "run",
        "--config_file",
        config,
        "--dataset_dir",
        phantoms,
        "--epochs=1",
        "--window=[64,64]",
    )
    assert len(list(tmp_path.glob("runs/*/models/model.pt"))) == 1
