- name: Check the settings  # noqa: run-once[task]
  instinct.acceptance.open_run:
    record: false
  run_once: true
  delegate_to: localhost

- name: Capture the node
  instinct.acceptance.node_capture:
    dest: "{{ capture_dir | default('acceptance-captures') }}"
  become: "{{ __acceptance_become }}"
  register: __acceptance_capture

- name: Say where the capture is
  ansible.builtin.debug:
    msg: "{{ __acceptance_capture.path }}: look through it before you send it."
  when: __acceptance_capture is not skipped
