# Every later version must open the files in this directory. Add to them, and never regenerate them.
nodes: node[1-5]
exclude: node5
ssh: {user: root, fanout: 64, timeout: 10s}
expect: {link: 4xHDR, ports: 1, pcie: gen4 x16, firmware: same, bandwidth: 180 Gb/s, latency: 2 us, mtu: 4096}
groups:
  - nodes: node4
    expect: {bandwidth: 90%}
rdma: {service_level: 0}
tests:
  bandwidth: {pairs: all, size: 64KiB, duration: 20ms}
  read: {pairs: {sample: 2, seed: 1}}
  latency: {pairs: [[node1, node2]]}
  sweep: {from: 32KiB, to: 64KiB}
  commands:
    - {name: same kernel, run: uname -r, expect: same}
history: {dir: runs, keep: 400}
regression: {tolerance: 3%, since: 2020-01-01, fail_on_change: false}
waivers:
  - {nodes: node2, check: [firmware], reason: update planned, expires: 2999-01-01}
limits: {time_budget: 10min, flows_at_once: 8, skip_busy_above: 100 Mb/s}
allocate: {partition: compute, time: 30min, options: [--account=ops]}
simulate:
  noise: 0.3%
  faults:
    - {nodes: node2, firmware: 20.31.1014}
