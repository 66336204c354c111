fault: >-
  A PodGroup is bound when one of its pods still has no room.
caught_in: contention
edits:
  - file: core/src/lifecycle/gangs/pod_groups.rs
    find: '_ if placed >= size as usize'
    replace: '_ if placed + 1 >= size as usize'
