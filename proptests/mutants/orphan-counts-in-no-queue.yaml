fault: >-
  While a node is away, its pods' quota is given out again.
caught_in: contention
edits:
  - file: core/src/lifecycle/link/mod.rs
    find: '(Phase::Orphan(node), _) if !self.quirks.rejects_orphans'
    replace: '(Phase::Orphan(node), _) if false'
