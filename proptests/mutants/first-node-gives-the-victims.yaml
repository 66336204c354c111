fault: >-
  The search for victims stops at the first node that has any, whatever they cost.
caught_in: contention
edits:
  - file: core/src/engine/actions/preempt/search.rs
    find: 'if bound.is_some_and(|bound| bound <= least)'
    replace: 'if bound.is_some()'
