# One repository that cannot be reached need not matter. The next task says so if it does.
- name: Refresh apt's lists
  ansible.builtin.apt:
    update_cache: true
    update_cache_retries: 1
  changed_when: false
  failed_when: false
  when: __prepare_module == 'apt' and __prepare_plan.packages | length > 0

- name: Leave out the packages that cannot be had, or would replace the verbs library or ROCm
  instinct.acceptance.tool_install:
    step: vet
    manager: "{{ __prepare_node.manager }}"
    packages: "{{ __prepare_plan.packages }}"
  when: __prepare_plan.packages | length > 0
  register: __prepare_vetted

- name: Install the others
  when: __prepare_vetted.safe | default([]) | length > 0
  block:
    - name: Install with apt
      ansible.builtin.apt:
        name: "{{ __prepare_vetted.safe | reject('match', '/') | list }}"
        install_recommends: false
        fail_on_autoremove: true
        lock_timeout: 600
      when: __prepare_module == 'apt'

    - name: Install package files with apt
      ansible.builtin.apt:
        deb: "{{ item }}"
        install_recommends: false
        fail_on_autoremove: true
      loop: "{{ __prepare_vetted.safe | default([]) | select('match', '/') | list }}"
      when: __prepare_module == 'apt'

    - name: Install with dnf
      ansible.builtin.dnf:
        name: "{{ __prepare_vetted.safe }}"
        install_weak_deps: false
      when: __prepare_module == 'dnf'

    - name: Install with zypper, or in a simulated node
      instinct.acceptance.tool_install:
        step: add_packages
        manager: "{{ __prepare_node.manager }}"
        packages: "{{ __prepare_vetted.safe }}"
      when: __prepare_module == 'none'

    - name: Put them on record
      instinct.acceptance.tool_install:
        step: note_packages
        packages: "{{ __prepare_vetted.safe }}"
        tool_packages: "{{ __prepare_plan.tool_packages }}"

    - name: Start their services
      ansible.builtin.systemd_service:
        name: "{{ item }}"
        state: started
        enabled: true
      loop: "{{ __prepare_plan.services }}"
      when: item in __prepare_vetted.safe and __prepare_node.has_systemd
