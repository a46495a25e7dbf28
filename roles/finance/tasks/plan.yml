# Each task adds its tool to the plan of every node whose profile asks for it, and that still owes the test.
- name: Plan the stage supplemental  # noqa: run-once[task]
  when: __acceptance_run.load and 'supplemental' in __acceptance_run.stages
  run_once: true
  delegate_to: localhost
  block:
    - name: Plan the finance workloads
      instinct.acceptance.finance_bench:
        plan: supplemental

    - name: Plan any other tool that a profile puts in this stage
      instinct.acceptance.test_plan:
        plan: supplemental
        other_than: [finance]
