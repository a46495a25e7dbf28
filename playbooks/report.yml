- name: Judge the stored evidence again
  hosts: all:localhost
  gather_facts: false
  tasks:
    - name: Verify the seals and write the reports  # noqa: run-once[task]
      instinct.acceptance.judge_records:
      run_once: true
      delegate_to: localhost
