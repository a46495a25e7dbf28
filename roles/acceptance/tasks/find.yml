# Ansible skips a play that has no hosts and exits 0, which would look like success.
- name: Look for hosts  # noqa: run-once[task]
  instinct.acceptance.require_hosts:
    stage_tags: "{{ __acceptance_stage_tags | default(false) }}"
    gpu_counts: "{{ __acceptance_gpu_counts | default(omit) }}"
  run_once: true
  delegate_to: localhost
  register: __acceptance_found

# A play's `hosts` can read localhost's facts. Unlike a group, they are replaced when the next playbook begins.
- name: Hand them to the next plays  # noqa: run-once[task]
  ansible.builtin.set_fact:
    __acceptance_scope: "{{ __acceptance_found }}"
  run_once: true
  delegate_to: "{{ hostvars.localhost.inventory_hostname }}"  # An inventory may call it 127.0.0.1.
  delegate_facts: true
