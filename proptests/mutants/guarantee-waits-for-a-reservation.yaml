fault: >-
  Room that is set aside for another job keeps a pod or gang from preempting within its guarantee.
caught_in: contention
edits:
  - file: core/src/engine/actions/preempt/search.rs
    find: '(!is_kept_out).then_some((run, rights))'
    replace: '(!is_kept_out).then_some((respectful.unwrap_or(run), rights))'
