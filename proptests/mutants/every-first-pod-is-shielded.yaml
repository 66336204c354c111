fault: >-
  A pod on which nothing depends is protected like a Spark driver, at the cost of more important pods.
caught_in: contention
edits:
  - file: core/src/engine/actions/preempt/victims.rs
    find: 'allocation.is_originator && has_dependents(allocation, ledger)'
    replace: 'allocation.is_originator && true'
