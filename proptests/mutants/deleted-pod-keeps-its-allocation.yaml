fault: >-
  A pod is deleted just as the engine places it, and the two messages cross. The placement is ignored because the pod is
  gone, so the engine holds the allocation for ever.
edits:
  - file: core/src/lifecycle/replies.rs
    find: let Some((key, entry, held)) = self.current(&allocation) else {
    replace: |
      if self.pods.find(&allocation.pod).is_none() {
          return;
      }
      let Some((key, entry, held)) = self.current(&allocation) else {
