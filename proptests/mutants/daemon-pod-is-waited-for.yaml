fault: >-
  Room is set aside for a pod that would fit only if a DaemonSet's pod left.
caught_in: contention
edits:
  - file: core/src/engine/ledger/nodes.rs
    find: 'self.capacity.minus(&self.permanent'
    replace: 'self.capacity.minus(&Resources::default()'
