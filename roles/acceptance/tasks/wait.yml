# Rounds of short looks, since `until` would hold a fork for each node and show no progress.
- name: Look again
  ansible.builtin.include_tasks: round.yml
  loop: "{{ range(__acceptance_wait.rounds) | list }}"
  loop_control:
    loop_var: __acceptance_round

- name: Keep waiting
  ansible.builtin.include_tasks: wait.yml
  when: __acceptance_wait.rounds > 0
