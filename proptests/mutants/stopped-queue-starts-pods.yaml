fault: >-
  A queue that the file has stopped goes on starting pods.
caught_in: contention
edits:
  - file: core/src/engine/ledger/limits.rs
    find: '[("pods".into(), 0)]'
    replace: '[("pods".into(), 1000)]'
