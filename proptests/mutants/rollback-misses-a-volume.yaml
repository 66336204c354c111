fault: >-
  A pod's volumes are assumed, and then the attempt fails. The rollback works out afresh which volumes to give back, and
  misses one, which no other claim can then have.
edits:
  - file: core/src/fit/volumes/mod.rs
    find: 'let old = self.storage.assumed.set(pod, plan.clone());'
    replace: |
      let old = self.storage.assumed.set(pod, plan.clone());
      if let Some(old) = &old {
          let is_as_it_was = |it: &&AssumedVolume| {
              self.storage.objects.claim(&it.claim.id).is_some_and(|seen| seen.uid == it.claim.uid)
          };
          let missed = old.volumes.iter().filter(|it| !is_as_it_was(it)).cloned().collect();
          self.storage.assumed.count(&VolumePlan { node: old.node.clone(), volumes: missed }, 1);
      }
  - file: core/src/fit/volumes/assume_cache.rs
    find: 'fn count('
    replace: 'pub fn count('
