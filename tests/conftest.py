import logging
import os
from pathlib import Path

import pytest
from hypothesis import settings

from busnet.pipeline.cache import cache_folder
from busnet.pipeline.phantoms import write_phantoms

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

REPOSITORY = Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def shared_data():
    """The real scans, which are not part of the repository."""
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real scans in ../shared/data")
    return folder


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Converted networks go to a folder of the test run, and MONAI Label's environment stays where it is."""
    with pytest.MonkeyPatch.context() as patch:
        if "BUSNET_LABEL_ENV" not in os.environ:
            patch.setenv("BUSNET_LABEL_ENV", str(cache_folder() / "label-environment"))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    """Twelve synthetic scans as images/ beside masks/. Do not change them."""
    folder = tmp_path_factory.mktemp("phantoms")
    write_phantoms(folder, 12)
    return folder


@pytest.fixture(scope="session")
def segmenter():
    from busnet.pipeline import Segmenter

    return Segmenter()


@pytest.fixture(autouse=True)
def keep_pytests_streams(monkeypatch):
    """Reading a logging.conf closes all earlier handlers, and TensorBoard's then closes pytest's stderr."""
    monkeypatch.setattr(logging, "shutdown", lambda *_: None)
