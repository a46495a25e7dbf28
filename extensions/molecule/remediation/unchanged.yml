- name: Every file is as it was delivered
  hosts: delivered
  gather_facts: false
  tasks:
    - name: Compare byte for byte
      ansible.builtin.shell:
        cmd: diff -r --no-dereference etc ../../etc && diff -r --no-dereference boot ../../boot
        chdir: "{{ acceptance_sysroot }}"
      changed_when: false
