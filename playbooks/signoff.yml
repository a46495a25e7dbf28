- name: Sign off
  hosts: all:localhost
  gather_facts: false
  tasks:
    - name: Freeze the record and sign it  # noqa: run-once[task]
      instinct.acceptance.sign_off:
      run_once: true
      delegate_to: localhost
