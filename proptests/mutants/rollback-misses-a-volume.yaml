fault: >-
  A pod's volumes are assumed, and then the attempt fails. The rollback works out afresh which volumes to give back, and
  misses one, which no other claim can then have.
edits:
  - file: core/src/fit/volumes/mod.rs
    find: let old = self.storage.promises.set(pod, plan.clone());
    replace: |
      let old = self.storage.promises.set(pod, plan.clone());
      if let Some(old) = &old {
          let is_as_it_was = |pledge: &&Pledge| {
              self.storage.catalogue.claim(&pledge.claim.id).is_some_and(|it| it.uid == pledge.claim.uid)
          };
          let missed = old.pledges.iter().filter(|pledge| !is_as_it_was(pledge)).cloned().collect();
          self.storage.promises.count(&Plan { node: old.node.clone(), pledges: missed }, 1);
      }
  - file: core/src/fit/volumes/promises.rs
    find: "fn count("
    replace: "pub fn count("
