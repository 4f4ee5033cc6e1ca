# A simulated cluster with four faults, so that the main job runs on a laptop. It ends in FAIL, as it should.
nodes: node[01-16]

# Take this section away, and the same plan tests real nodes.
simulate:
  nodes_per_leaf: 4
  spines: 4
  noise: 0.3%
  faults:
    - {nodes: node03, pcie: gen3 x16}
    - {nodes: node06, receive_rate: 120 Gb/s}
    - {nodes: node11, symptom: link-down}
    - {cable: leaf2~spine3, rate: 50 Gb/s}
