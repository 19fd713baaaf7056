import pytest


@pytest.fixture(autouse=True, scope="session")
def own_state_folder(tmp_path_factory):
    """Hunts remember their targets in the user's home, which tests must leave alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield
