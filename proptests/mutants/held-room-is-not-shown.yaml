fault: >-
  A pod holds room on a node and does not say so, so an autoscaler takes the node for idle.
caught_in: contention
edits:
  - file: core/src/lifecycle/status/mod.rs
    find: '            phase => phase.node()'
    replace: '            phase => phase.node().filter(|_| false)'
