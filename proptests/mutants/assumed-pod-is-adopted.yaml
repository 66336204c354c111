fault: >-
  A node is deleted while a pod is being bound to it, and the pod is filed with those that ran there. When the node
  comes back, it adopts the pod, whether or not the bind ever landed.
edits:
  - file: core/src/lifecycle/pods/next.rs
    find: 'match (phase, &pod.node, &pod.submission) {'
    replace: |
      let assumed = phase.node().filter(|node| {
          cluster.node(node).is_none() || matches!(phase, Orphan(_) | Bound(_))
      });
      let node = pod.node.clone().or(assumed.cloned());
      match (phase, &node, &pod.submission) {
