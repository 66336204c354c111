fault: >-
  Small pods that preempt within their queue's guarantee keep taking the quota that is set aside for a large one.
caught_in: contention
edits:
  - file: core/src/engine/actions/preempt/mod.rs
    find: ' && !comes_too_late(room, ask);'
    replace: ';'
