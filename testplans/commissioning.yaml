# Sign-off for a new InfiniBand cluster with one HDR port per node.
# Change the nodes and the expectations to what was ordered, then: shakedown run commissioning.yaml
nodes: node[001-064]

ssh:
  accept_new_host_keys: true       # freshly installed nodes; a changed key is still refused

expect:
  link: 4xHDR
  ports: 1
  pcie: gen4 x16
  mtu: 4096
  firmware: same
  bandwidth: 93%                   # of each pair's ceiling: 184.7 Gb/s here
  latency: 2.5 us
  # bisection: 90%                 # only for a fabric that was sold as non-blocking

fabric: auto                       # the switches too, where their tools work; `true` insists

tests:
  bandwidth: {pairs: all}
  all_rails: true
  read: {pairs: ring}
  bidirectional: {pairs: ring}
  latency: {pairs: ring}
  bisection: true
  soak: {duration: 10min, interval: 30s}    # marginal cables fail when warm
  commands:
    - {name: same kernel, run: uname -r, expect: same}
    - {name: same BIOS, run: cat /sys/class/dmi/id/bios_version, expect: same}
    - {name: same CPU count, run: nproc --all, expect: same}
