__prepare_node: "{{ __prepare_before.status }}"
# Ansible's package modules know nothing of a sysroot, so a simulated node never gets to them.
__prepare_module: "{{ 'none' if __prepare_settings.sysroot or __prepare_node.manager == 'zypper' else __prepare_node.manager }}"
