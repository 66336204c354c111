fault: >-
  An update of a foreign pod is dropped if its request is the same as before, even when it is the first to show the pod
  on a node.
edits:
  - file: core/src/lifecycle/mod.rs
    find: "outbox: Vec<Effect>,"
    replace: |
      outbox: Vec<Effect>,
      last_requests: OrdMap<crate::model::PodUid, crate::model::Request>,
  - file: core/src/lifecycle/observe.rs
    find: if pod.submission.is_some() || pod.node.is_some() {
    replace: |
      if pod.submission.is_none() && pod.node.is_none() {
          self.last_requests.insert(pod.uid.clone(), pod.request.clone());
      } else if self.last_requests.remove(&pod.uid).as_ref() != Some(&pod.request) {
