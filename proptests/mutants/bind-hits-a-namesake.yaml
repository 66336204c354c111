fault: >-
  A node is chosen for a pod, which a namesake replaces before the bind is sent. The bind goes by name, so the namesake
  lands on a node that was never chosen for it.
edits:
  - file: core/src/lifecycle/mod.rs
    find: 'self.forget(ObjectId::Pod(namesake.pod.uid.clone()))?;'
    replace: |
      let phase = namesake.phase.clone();
      self.forget(ObjectId::Pod(namesake.pod.uid.clone()))?;
      if let Phase::Assumed(_, node, ticket) = phase
          && pod.submission.is_some()
          && pod.node.is_none()
      {
          let phase = Phase::Assumed(self.cluster().class_of(&pod), node, ticket);
          let info = PodInfo { phase, ..self.pods.first_seen(pod) };
          let turn = Input::BindTurn(self.pods.binds().next_serial(), None);
          return self.update_pod(&info, turn).map(drop);
      }
