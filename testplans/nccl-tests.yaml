# nccl-tests on nodes with eight GPUs and eight NDR cards. If a job is slow, crashes or gives wrong values, it runs
# again on groups of the nodes, and the report names those to blame.
nodes: gpu[01-32]

expect:
  gpus: 8

tests:
  gpu: true              # each GPU through its own card, which names the part inside a node
  ring: {memory: gpu}    # the same traffic without NCCL: if this is fast and the job is not, look at the software
  jobs:
    # Built with MPI=1. The figure is the bus bandwidth at the largest size, in GB/s. Set the marks to what was ordered.
    - name: all-reduce
      run: /opt/nccl-tests/build/all_reduce_perf -b 1G -e 8G -f 2 -g 1
      ranks_per_node: 8
      # The algorithm that the `ring` pattern stands for, on groups of any size.
      env: {NCCL_ALGO: Ring}
      timeout: 5min
      figure: {at_least: 340}
    - name: all-to-all
      run: /opt/nccl-tests/build/alltoall_perf -b 1G -e 4G -f 2 -g 1
      ranks_per_node: 8
      timeout: 5min
      figure: {at_least: 35}
