import fnmatch

import pytest
from ansible_collections.instinct.acceptance.plugins.plugin_utils.model.values import BadInput
from ansible_collections.instinct.acceptance.plugins.plugin_utils.run.scope import Scope, with_gpus


class Inventory:
    def __init__(self, excluded=(), **patterns):
        self.is_excluded, self.pattern_of = excluded.__contains__, patterns.get

    def matching(self, pattern, within_limit):
        return fnmatch.filter(["login", "gpu1", "gpu2"], "*" if pattern == "all" else pattern)


def find(inventory, given=None):
    warnings = []
    return Scope(inventory, print, warnings.append).find(given), warnings


def test_one_pattern_in_the_inventory_is_honoured_unless_another_is_given():
    assert find(Inventory(gpu2="gpu*")) == ({"pattern": "gpu*", "hosts": "gpu*"}, [])
    assert find(Inventory(gpu2="gpu*"), "login") == ({"pattern": "login", "hosts": "login"}, [])


def test_patterns_that_disagree_are_warned_about():
    found, warnings = find(Inventory(gpu1="gpu1", gpu2="gpu2"))
    assert found["hosts"] == "all" and "acceptance_hosts is ignored" in warnings[0]


def test_excluded_hosts_are_left_out_but_not_all():
    assert find(Inventory(["login"]))[0] == {"pattern": "all", "hosts": ["gpu1", "gpu2"]}
    with pytest.raises(BadInput, match="leaves out all of login"):
        find(Inventory(["login"]), "login")


@pytest.mark.parametrize(
    ("counts", "kept"), [({"a": 0, "b": 8, "c": None}, ["b", "c"]), ({"a": 0, "b": 0, "c": None}, ["a", "b", "c"])]
)
def test_a_host_with_no_gpu_is_left_out_only_beside_one_that_has_some(counts, kept):
    warnings = []
    assert with_gpus(counts, warnings.append) == kept and bool(warnings) == ("a" not in kept)
