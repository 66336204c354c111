fault: >-
  After a restart with nodes, the first list of pods counts as complete once it has been fetched, though not all of it
  has been applied. A pending pod is bound before the running pods that come later in the list are charged.
edits:
  - file: core/src/lifecycle/cache/mod.rs
    find: 'self.lists.start(kind, known, pods.uids());'
    replace: |
      self.lists.start(kind, known, pods.uids());
      if kind == Pods && pods.uids().is_empty() && self.cluster.nodes().next().is_some() {
          self.lists.finish(kind);
      }
