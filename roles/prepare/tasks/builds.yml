- name: Build, on one node of each kind
  instinct.acceptance.tool_install:
    step: build
    order: "{{ item.order }}"
  async: 7800  # The module's own deadline comes first.
  poll: "{{ 1 if __prepare_settings.sysroot else 10 }}"
  vars:
    ansible_async_dir: "{{ __prepare_node.work }}/async"
  loop: "{{ __prepare_plan.rounds[__prepare_round] | selectattr('builds') }}"
  loop_control:
    label: "{{ item.order.name }}"
  register: __prepare_built

# Under sudo, fetch would carry the whole file in a module's result.
- name: Fetch the builds
  ansible.builtin.fetch:
    src: "{{ item.on_node }}"
    dest: "{{ item.arriving }}"
    flat: true
  become: false
  loop: "{{ __prepare_built.results | select('changed') | map(attribute='item') }}"
  loop_control:
    label: "{{ item.order.name }}"

- name: Keep them for the other nodes
  instinct.acceptance.tool_plan:
    step: keep
    build_ids: "{{ __prepare_built.results | select('changed') | map(attribute='item.order.id') }}"
  when: __prepare_built.results | length > 0

- name: Copy the builds
  ansible.builtin.copy:
    src: "{{ item.kept }}"
    dest: "{{ item.on_node }}"
    mode: "0644"
    decrypt: false
  diff: false
  loop: "{{ __prepare_plan.rounds[__prepare_round] | selectattr('copies') }}"
  loop_control:
    label: "{{ item.order.name }}"
  when: item.kept is exists

- name: Install, and switch to what passes its self-test
  instinct.acceptance.tool_install:
    step: install
    order: "{{ item.order }}"
  loop: "{{ __prepare_plan.rounds[__prepare_round] }}"
  loop_control:
    label: "{{ item.order.name }}"
  when: item not in __prepare_built.results | selectattr('problem') | map(attribute='item')
  register: __prepare_installed

- name: Note what went wrong
  ansible.builtin.set_fact:
    __prepare_problems: >-
      {{ (__prepare_problems if __prepare_round else [])
         + (__prepare_built.results + __prepare_installed.results) | map(attribute='problem', default=[]) | flatten }}
