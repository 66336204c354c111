fault: >-
  The members of another queue's waiting gang keep their room against a pod that is within its guarantee.
caught_in: contention
edits:
  - file: core/src/engine/actions/preempt/rights.rs
    find: '&& (prevails ||'
    replace: '&& (prevails && false ||'
