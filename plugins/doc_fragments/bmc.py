# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  bmc:
    description: How to reach the BMC. Proxies are not used, and links to any other origin are refused.
    type: dict
    required: true
    suboptions:
      address:
        description: V(HOST), V(HOST:PORT) or V(https://HOST). Plain HTTP is refused.
        type: str
        required: true
      username:
        description: The BMC's user.
        type: str
        required: true
      password:
        description: That user's password. A refused password is never tried twice.
        type: str
        required: true
      validate_certs:
        description: Verify the BMC's certificate.
        type: bool
        default: true
      ca_path:
        description: A PEM file with the certificate authority, or with the BMC's own certificate.
        type: path
      timeout_s:
        description: How long to wait for each answer.
        type: float
        default: 30
      system_id:
        description: The member of C(Systems) to use, where several have a BIOS.
        type: str
  attribute_map:
    description:
      - Adds to the built-in attribute names for Dell, Supermicro, HPE and Lenovo, or replaces them.
      - Keys are vendors (the first word of the manufacturer), then settings. An entry is an attribute's name, or a
        mapping with C(attribute), C(values) (our word to the vendor's) and C(preset) (the attribute and value without
        which the setting is overridden).
    type: dict
    default: {}
notes:
  - Run it on a machine that reaches the BMC, usually by delegating to localhost.
"""
