- name: Tell the other nodes what this one lacks
  instinct.acceptance.tool_plan:
    step: announce
    status: "{{ __prepare_node }}"

- name: Plan
  instinct.acceptance.tool_plan:
    step: plan
    status: "{{ __prepare_node }}"
  register: __prepare_plan

- name: Show the plan
  ansible.builtin.debug:
    msg: "{{ __prepare_plan.lines }}"
  changed_when: ansible_check_mode
  when: __prepare_plan.lines | length > 0

- name: Carry it out
  when: __prepare_plan.lines | length > 0 and not ansible_check_mode
  block:
    - name: Make the working folder
      instinct.acceptance.tool_install:
        step: begin

    - name: Get the files
      ansible.builtin.import_tasks: sources.yml

    - name: Install the packages
      ansible.builtin.import_tasks: packages.yml

    # Git itself may have come with the packages.
    - name: Check out the pinned commits
      ansible.builtin.git:
        repo: "{{ item.source.git }}"
        version: "{{ item.source.commit }}"
        dest: "{{ item.dest }}"
        recursive: false
        force: true
      environment:
        GIT_TERMINAL_PROMPT: "0"
      loop: "{{ __prepare_plan.downloads | selectattr('source.git', 'defined') }}"
      loop_control:
        label: "{{ item.source.git }}"

    - name: Build and install, first what needs no MPI
      ansible.builtin.include_tasks: builds.yml
      loop: [0, 1]
      loop_control:
        loop_var: __prepare_round

    - name: Remove the working folder
      instinct.acceptance.tool_install:
        step: tidy

    - name: See what the node has now
      instinct.acceptance.tool_install:
        step: status
        question: "{{ __prepare_settings.question }}"
      register: __prepare_after

- name: Require that the node is ready
  instinct.acceptance.tool_plan:
    step: conclude
    status: "{{ __prepare_after.status | default(__prepare_node) }}"
    refused: "{{ __prepare_vetted.problem | default([]) }}"
    problems: "{{ __prepare_problems if __prepare_plan.lines else [] }}"
  when: not (ansible_check_mode and __prepare_plan.lines | length > 0)
