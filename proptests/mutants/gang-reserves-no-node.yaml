fault: >-
  Small pods take each bit of room as it frees, so a gang starves.
caught_in: contention
edits:
  - file: core/src/engine/actions/gang/mod.rs
    find: 'Headroom::Enough && (has_nodes || !is_far_behind(room, fit))'
    replace: 'Headroom::Enough && has_nodes'
