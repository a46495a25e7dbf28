#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: sign_off
short_description: Freeze the record into a signed archive, or verify one
version_added: "1.1.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description: It reads the C(signoff_*) variables. To an archive that exists, it adds a signature.
options:
  verify:
    description: Check the archive and judge its evidence again, and sign nothing.
    type: bool
    default: false
extends_documentation_fragment: [instinct.acceptance.role_task]
"""

EXAMPLES = r"""
- name: Freeze the record and sign it
  instinct.acceptance.sign_off:
"""

RETURN = r"""
verdict:
  description: The fleet's verdict in the archive.
  returned: success
  type: str
simulated:
  description: Whether any of its evidence is simulated.
  returned: success
  type: bool
accepted:
  description: The nodes that are signed for.
  returned: success
  type: list
  elements: str
signers:
  description: Those who have signed.
  returned: success
  type: list
  elements: str
"""
