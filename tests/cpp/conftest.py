import pytest

pytest.register_assert_rewrite("libtorch")

from libtorch import Sources  # noqa: E402


@pytest.fixture
def cpp(tmp_path):
    return Sources(tmp_path)
