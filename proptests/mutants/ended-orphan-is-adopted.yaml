fault: >-
  A pod that names an unknown node finishes, and the update passes it by because no node is charged for it. When the
  node appears, it is charged for the finished pod.
edits:
  - file: core/src/lifecycle/mod.rs
    find: 'Some(known) => known.with(pod, None),'
    replace: |
      Some(known) if pod.finished && matches!(known.phase, Phase::Orphan(_)) => return Ok(()),
      Some(known) => known.with(pod, None),
