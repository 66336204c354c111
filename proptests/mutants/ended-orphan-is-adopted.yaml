fault: >-
  A pod that names an unknown node finishes, and the update passes it by because no node is charged for it. When the
  node appears, it is charged for the finished pod.
edits:
  - file: core/src/lifecycle/observe.rs
    find: return self.settle(key, Entry { pod, ..entry });
    replace: |
      if pod.finished && matches!(entry.phase, super::phase::Phase::Orphan { .. }) {
          return;
      }
      return self.settle(key, Entry { pod, ..entry });
