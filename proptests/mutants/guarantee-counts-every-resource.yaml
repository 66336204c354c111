fault: >-
  A pod that lacks only GPUs may not preempt, because its queue has used up its guarantee of cores.
caught_in: contention
edits:
  - file: core/src/engine/actions/preempt/rights.rs
    find: '&ask.resources, lacking)'
    replace: '&ask.resources, &lacking[..0])'
