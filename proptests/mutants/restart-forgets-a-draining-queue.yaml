fault: >-
  After a restart, the applications of a removed queue are placed by the present rules, and lose its limits.
caught_in: contention
edits:
  - file: core/src/engine/actions/rules.rs
    find: 'restored.queue_of(&application.id).or_else'
    replace: 'restored.queue_of(&application.id).filter(|_| false).or_else'
