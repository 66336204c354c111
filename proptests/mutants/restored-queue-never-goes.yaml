fault: >-
  A removed queue that a restart has brought back stays, though it is empty.
caught_in: contention
edits:
  - file: core/src/engine/ledger/mod.rs
    find: 'self.queues.prune_all(&mut self.changes);'
    replace: 'self.queues.clone().prune_all(&mut Vec::new());'
