fault: >-
  Room that is set aside for another job keeps a gang from preempting within its guarantee.
caught_in: contention
edits:
  - file: core/src/engine/actions/preempt/gang.rs
    find: '|| grounds != Grounds::Right'
    replace: '|| true || grounds != Grounds::Right'
