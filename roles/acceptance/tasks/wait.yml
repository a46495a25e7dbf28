# In rounds, because with `until` the nodes that get no fork would go unseen for hours.
- name: Wait for news
  ansible.builtin.include_tasks: round.yml
  loop: "{{ range(__acceptance_wait.rounds) | list }}"
  loop_control:
    loop_var: __acceptance_round

- name: Keep waiting
  ansible.builtin.include_tasks: wait.yml
  when: __acceptance_wait.rounds > 0
