import pytest

SHORT = """
extends: mi355x
checks: {agfhc.all_lvl5: {enabled: false}, agfhc.pcie_lvl3: {enabled: false}}
"""


@pytest.fixture
def make(make_site, tmp_path):
    """Gives a site and its nodes. They have one recipe and one all-reduce to pass, with no trial."""

    def made(count=1, faults=None, stages=None):
        site, profile = make_site(count, faults), tmp_path / "short.yml"
        profile.write_text(SHORT + (f"stages: [{stages}]" if stages else ""))
        for variables in site.host_variables.values():
            variables.update(profile=str(profile), trial=False)
        return site, *site.nodes.values()

    return made
