fault: >-
  A node is chosen for a pod, which a namesake replaces before the bind is sent. The bind goes by name, so the namesake
  lands on a node that was never chosen for it.
edits:
  - file: core/src/lifecycle/observe.rs
    find: self.lose_pod(&namesake);
    replace: |
      let phase = self.pods.find(&namesake).map(|(_, entry)| entry.phase.clone());
      self.lose_pod(&namesake);
      if let Some(super::phase::Phase::Allocated { node, .. }) = phase
          && pod.submission.is_some()
          && pod.node.is_none()
      {
          return self.bind_by_name(Entry::new(pod), node);
      }
  - file: core/src/lifecycle/binding.rs
    find: impl Lifecycle {
    replace: |
      impl Lifecycle {
          pub(super) fn bind_by_name(&mut self, mut entry: Entry, node: crate::model::NodeName) {
              let (key, attempt) = (self.pods.enrol(&entry.pod), self.binds.launch(&entry));
              let progress = Progress::Sent { serial: attempt.serial, doubt: None };
              self.outbox.push(Effect::Bind { attempt, pod: entry.pod.reference(), node: node.clone() });
              entry.phase = Phase::Binding { class: self.cluster.classify(&entry.pod), node, progress };
              self.settle(key, entry);
          }
