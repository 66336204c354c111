fault: >-
  A gang that the nodes could never hold keeps the room that it has taken.
caught_in: contention
edits:
  - file: core/src/engine/room/mod.rs
    find: '        gang.gives_way'
    replace: '        false'
