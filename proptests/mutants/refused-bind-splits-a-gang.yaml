fault: >-
  A member whose bind is refused once gives up its room, and the gang runs by half.
caught_in: contention
edits:
  - file: core/src/lifecycle/pods/next.rs
    find: 'let keeps_room = self.pod.is_in_gang()'
    replace: 'let keeps_room = false'
