remedy_bios_state: present
remedy_bios_extra_attributes: {}
