# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
name: cvs_cluster
short_description: The cluster.json of AMD's Cluster Validation Suite, as an inventory
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - Puts each node of a CVS cluster file in the group C(cvs_cluster), with the file's user, key and head node.
  - A node's C(vpc_ip) becomes C(acceptance_fabric_address), and its C(bmc_ip) becomes C(cvs_bmc_ip).
  - The source is either the JSON file itself, when this plugin is enabled, or a YAML file that points to it.
options:
  plugin:
    description: The name of this plugin, in a YAML source.
    type: str
    choices: [instinct.acceptance.cvs_cluster]
  path:
    description: The cluster file, relative to the YAML source.
    type: str
    default: cluster.json
"""

EXAMPLES = r"""
# cvs.yml, beside cluster.json
plugin: instinct.acceptance.cvs_cluster
path: cluster.json
"""

import os
from collections.abc import Mapping

from ansible.errors import AnsibleParserError
from ansible.inventory.data import InventoryData
from ansible.parsing.dataloader import DataLoader
from ansible.plugins.inventory import BaseInventoryPlugin
from ansible.utils.unsafe_proxy import wrap_var

from ..plugin_utils.config.cvs.cluster import read_cluster
from ..plugin_utils.config.cvs.document import MAX_BYTES
from ..plugin_utils.model.values import BadInput

GROUP = "cvs_cluster"


class InventoryModule(BaseInventoryPlugin):
    NAME = "instinct.acceptance.cvs_cluster"

    def verify_file(self, path: str) -> bool:
        if not os.path.isfile(path) or not super().verify_file(path):
            return False
        with open(path, "rb") as file:
            start = file.read(MAX_BYTES).replace(b"\0", b"").lower()
        return b'"node_dict"' in start if path.lower().endswith(".json") else self.NAME.encode() in start

    def parse(self, inventory: InventoryData, loader: DataLoader, path: str, cache: bool = True) -> None:
        super().parse(inventory, loader, path, cache)
        if not path.lower().endswith(".json"):
            self._read_config_data(path)
            path = os.path.join(os.path.dirname(path), os.path.expanduser(self.get_option("path")))
        try:
            cluster = read_cluster(path)
        except BadInput as mistake:
            # Ansible keeps quiet about this if its YAML plugin then takes the file for a list of empty groups.
            self.display.error(str(mistake))
            raise AnsibleParserError(str(mistake)) from None
        for warning in cluster.warnings:
            self.display.warning(f"{path}: {warning}")
        inventory.add_group(GROUP)
        for host in cluster.hosts:
            inventory.add_host(host, GROUP)
        owners: dict[str, Mapping[str, object]] = {GROUP: cluster.variables, **cluster.hosts}
        for owner, variables in owners.items():
            for name, value in variables.items():
                inventory.set_variable(owner, name, wrap_var(value))
