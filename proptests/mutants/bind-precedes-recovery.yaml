fault: >-
  After a restart with nodes, the first list of pods counts as complete once it has been fetched, though not all of it
  has been applied. A pending pod is bound before the running pods that come later in the list are charged.
edits:
  - file: core/src/lifecycle/listing.rs
    find: self.lists.progress.insert(kind, Progress::Started);
    replace: |
      let is_first = kind == Kind::Pods && self.pods.is_empty() && self.cluster.nodes().next().is_some();
      self.lists.progress.insert(kind, if is_first { Progress::Complete } else { Progress::Started });
