- name: Record results until a node moves on
  instinct.acceptance.test_plan:
    follow: "{{ __acceptance_follow }}"
  become: "{{ __acceptance_become }}"

- name: Show what changed  # noqa: run-once[task]
  instinct.acceptance.test_progress:
  run_once: true
  delegate_to: localhost
  register: __acceptance_wait
