- name: Remove what was installed
  when: __prepare_node.has_prefix
  vars:
    __prepare_packages: "{{ __prepare_node.installed.tool_packages }}"
  block:
    - name: Require that the node is idle
      ansible.builtin.fail:
        msg: "nothing was removed, because {{ __prepare_node.busy | join('; ') }}"
      when: __prepare_node.busy | length > 0

    - name: Show what goes and what stays
      ansible.builtin.debug:
        msg:
          removed: "{{ __prepare_node.installed.tools | list + __prepare_packages }}"
          packages_left_in_place: "{{ __prepare_node.installed.packages | reject('in', __prepare_packages) | list }}"

    - name: Remove AMD's packages with apt
      ansible.builtin.apt:
        name: "{{ __prepare_packages }}"
        state: absent
      when: __prepare_module == 'apt' and __prepare_packages | length > 0

    - name: Remove AMD's packages with dnf
      ansible.builtin.dnf:
        name: "{{ __prepare_packages }}"
        state: absent
      when: __prepare_module == 'dnf' and __prepare_packages | length > 0

    - name: Remove AMD's packages with zypper, or in a simulated node
      instinct.acceptance.tool_install:
        step: remove_packages
        manager: "{{ __prepare_node.manager }}"
        packages: "{{ __prepare_packages }}"
      when: __prepare_module == 'none' and __prepare_packages | length > 0

    - name: Remove the tools
      instinct.acceptance.tool_install:
        step: remove
