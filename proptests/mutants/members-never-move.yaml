fault: >-
  A gang waits for ever because its first members hold room on the wrong nodes.
caught_in: contention
edits:
  - file: core/src/engine/actions/gang/mod.rs
    find: 'if !movable.is_empty() && gang.nominated == 0'
    replace: 'if false'
