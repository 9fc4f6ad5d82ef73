"""Commands that run the gateway with less than the machine has."""

import pytest
from harness import peers


def container(memory: int) -> list[str]:
    """The cap is only shown to the gateway, in a mount namespace of its own, and not enforced."""
    groups = "/sys/fs/cgroup"
    script = f'mount -t tmpfs none {groups} && echo {memory} > {groups}/memory.max && exec "$@"'
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    try:
        peers.run(*wrapper, "true")
    except AssertionError:
        pytest.skip("this system allows no private mount namespace")
    return wrapper
