# The task adds its tools to the plan of every node whose profile asks for them, and that still owes the tests.
- name: Plan stressapptest, stress-ng and fio  # noqa: run-once[task]
  instinct.acceptance.test_plan:
    plan: host
  when: __acceptance_run.load and 'host' in __acceptance_run.stages
  run_once: true
  delegate_to: localhost
