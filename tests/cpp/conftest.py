import pytest
from libtorch import Sources


@pytest.fixture
def cpp(tmp_path):
    return Sources(tmp_path)
