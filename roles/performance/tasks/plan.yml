# Each task adds its tool to the plan of every node whose profile asks for it, and that still owes the test.
- name: Plan the stage performance  # noqa: run-once[task]
  when: __acceptance_run.load and 'performance' in __acceptance_run.stages
  run_once: true
  delegate_to: localhost
  block:
    - name: Plan RCCL's collectives within the node
      instinct.acceptance.rccl_perf:
        plan: performance

    - name: Plan TransferBench
      instinct.acceptance.transferbench:
        plan: performance

    - name: Plan the GEMMs of rocblas-bench
      instinct.acceptance.rocblas_bench:
        plan: performance

    - name: Plan BabelStream
      instinct.acceptance.babelstream:
        plan: performance

    - name: Plan any other tool that a profile puts in this stage
      instinct.acceptance.test_plan:
        plan: performance
        other_than: [rccl, transferbench, rocblas_bench, babelstream]
