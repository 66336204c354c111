fault: >-
  Batch pods refill the room that kube-scheduler has freed for a critical pod.
caught_in: contention
edits:
  - file: core/src/engine/room/mod.rs
    find: 'let nominees = node.foreign_nominees.values().filter(|it| !outranks(it)'
    replace: 'let nominees = node.foreign_nominees.values().filter(|it| outranks(it)'
