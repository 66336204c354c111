fault: >-
  A node's deletion and its namesake's creation arrive as one update, which is applied to the old node: that takes the
  new size and labels, and keeps its identity.
edits:
  - file: core/src/lifecycle/observe.rs
    find: let old = self.cluster.node(name).cloned();
    replace: |
      let old = self.cluster.node(name).cloned();
      let node = node.map(|new| match &old {
          Some(old) => Arc::new(Node { uid: old.uid.clone(), ..Node::clone(&new) }),
          None => new,
      });
