fault: >-
  A node is deleted while a pod is being bound to it, and the pod is filed with those that ran there. When the node
  comes back, it adopts the pod, whether or not the bind ever landed.
edits:
  - file: core/src/lifecycle/transition.rs
    find: if let Some(node) = pod.node.clone() {
    replace: |
      let assumed = entry.phase.node().filter(|node| {
          self.cluster.node(node).is_none()
              || matches!(entry.phase, Phase::Orphan { .. } | Phase::Bound { .. })
      });
      if let Some(node) = pod.node.clone().or(assumed.cloned()) {
