fault: >-
  A pod is deleted just as the engine places it, and the two messages cross. The placement is ignored because the pod is
  gone, so the engine holds the allocation for ever.
edits:
  - file: core/src/lifecycle/link/mod.rs
    find: 'Placed { key, application, node } => match self.current(&key, pods) {'
    replace: |
      Placed { key, .. } if pods.find(&key.pod).is_none() => {}
      Placed { key, application, node } => match self.current(&key, pods) {
