fault: >-
  A node's deletion and its namesake's creation arrive as one update, which is applied to the old node: that takes the
  new size and labels, and keeps its identity.
edits:
  - file: core/src/lifecycle/cache/mod.rs
    find: 'let (old, new) = (self.cluster.node(&name), node.as_ref());'
    replace: |
      let node = node.map(|new| match self.cluster.node(&name) {
          Some(old) => Arc::new(Node { uid: old.uid.clone(), ..Node::clone(&new) }),
          None => new,
      });
      let (old, new) = (self.cluster.node(&name), node.as_ref());
