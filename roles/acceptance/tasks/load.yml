- name: Start the tests, or attach to them
  ansible.builtin.import_tasks: round.yml

- name: Wait for the tests
  ansible.builtin.include_tasks: wait.yml
  when: __acceptance_wait.rounds > 0
