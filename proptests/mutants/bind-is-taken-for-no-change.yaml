fault: >-
  An update of a foreign pod is dropped if its request is the same as before, even when it is the first to show the pod
  on a node.
edits:
  - file: core/src/lifecycle/mod.rs
    find: 'queue: WorkQueue,'
    replace: |
      queue: WorkQueue,
      last_requests: im::OrdMap<PodUid, crate::model::Request>,
  - file: core/src/lifecycle/mod.rs
    find: 'pod_groups, link, removals, status } ='
    replace: 'pod_groups, link, removals, status, .. } ='
  - file: core/src/lifecycle/mod.rs
    find: 'if takes_no_room {'
    replace: |
      if takes_no_room {
          self.last_requests.insert(pod.uid.clone(), pod.request.clone());
          return Ok(());
      } else if self.last_requests.remove(&pod.uid).as_ref() == Some(&pod.request) {
