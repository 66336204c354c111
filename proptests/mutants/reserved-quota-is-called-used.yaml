fault: >-
  A pod is told that its queue is at its max, though the quota is only set aside for another.
caught_in: contention
edits:
  - file: core/src/engine/room/mod.rs
    find: 'if let Some(reason) = self.in_use(limit)'
    replace: 'if let Some(reason) = self.under(limit)'
