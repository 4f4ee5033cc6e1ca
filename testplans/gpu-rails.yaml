# GPU nodes with eight NDR cards each, on a rail-optimised fabric.
nodes: gpu[01-32]

# Device names differ between nodes, so rails go by PCI address. Take yours from
# `shakedown probe --json -`. Ports that are not listed, such as storage, are left out.
rails:
  gpu0: "0000:18:00.0"
  gpu1: "0000:40:00.0"
  gpu2: "0000:4f:00.0"
  gpu3: "0000:5e:00.0"
  gpu4: "0000:9a:00.0"
  gpu5: "0000:c0:00.0"
  gpu6: "0000:ce:00.0"
  gpu7: "0000:dc:00.0"

expect:
  link: 4xNDR
  ports: 8
  pcie: gen5 x16
  mtu: 4096
  firmware: same
  bandwidth: 90%
  gpus: 8
  gpu_bandwidth: 360 Gb/s

fabric: auto

tests:
  bandwidth: {pairs: all}                   # one matrix for each rail
  send: {pairs: ring, across_rails: true}   # crosses the spines; remove it if the rails are separate networks
  all_rails: true                           # all eight at once, to expose a shared PCIe link
  latency: {pairs: ring}
  bisection: true
  gpu: true                                 # each GPU through its nearest card, then all at once
  ring: {memory: gpu}                       # the traffic of an all-reduce, as bus bandwidth
