- name: Verify a sign-off
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Check the signatures and the seals, and judge the evidence again
      instinct.acceptance.sign_off:
        verify: true
