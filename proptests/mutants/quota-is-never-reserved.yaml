fault: >-
  Small pods take each bit of a queue's max as it frees, so a large one starves.
caught_in: contention
edits:
  - file: core/src/engine/actions/reserve.rs
    find: 'if room.may_reserve(&Place::Limit(limit.clone()))'
    replace: 'if false'
