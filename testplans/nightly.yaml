# For a timer: shakedown run nightly.yaml --quiet
# It leaves busy nodes alone, runs no load test, and says nothing until something fails.
nodes: node[001-064]

history:
  dir: /var/lib/shakedown/nightly
  keep: 400

regression:
  tolerance: 3%                    # a noisy port is allowed more
  fail_on_change: true             # new firmware or a flapped link fails one night, so that --quiet shows it
  # baseline: accepted.json        # hold rates to one passing run instead of the history

limits:
  time_budget: 10min               # past this, a sample of pairs that rotates from night to night
  flows_at_once: 8
  skip_busy_above: 100 Mb/s

# With Slurm, hold the idle nodes exclusively for the run:
# allocate: {partition: compute, time: 30min}

expect:
  firmware: same

tests:
  bandwidth: {pairs: all}

waivers:
  # - {nodes: node017, check: [pcie, bandwidth, regression], reason: riser on order, expires: 2027-01-15}
