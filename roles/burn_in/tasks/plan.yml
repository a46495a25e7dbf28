# Each task adds its tool to the plan of every node whose profile asks for it, and that still owes the test.
- name: Plan the stage burn_in  # noqa: run-once[task]
  when: __acceptance_run.load and 'burn_in' in __acceptance_run.stages
  run_once: true
  delegate_to: localhost
  block:
    - name: Plan AGFHC's recipes
      instinct.acceptance.agfhc_recipe:
        plan: burn_in

    - name: Plan the modules of RVS
      instinct.acceptance.rvs_module:
        plan: burn_in

    - name: Plan any other tool that a profile puts in this stage
      instinct.acceptance.test_plan:
        plan: burn_in
        other_than: [agfhc, rvs]
