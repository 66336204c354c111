fault: >-
  A PodGroup is bound when one of its pods still has no room.
caught_in: contention
edits:
  - file: core/src/lifecycle/gangs/pod_groups.rs
    find: 'if placed >= wanted.size() as usize'
    replace: 'if placed + 1 >= wanted.size() as usize'
