fault: >-
  When the list of one source of applications fails, what has been listed of the others is discarded with it, so their
  pods are never recovered.
edits:
  - file: core/src/lifecycle/mod.rs
    find: 'cache.fail_list(kind, SourceState::Failed { cause, next_try }, out);'
    replace: |
      cache.forget_lists();
      cache.fail_list(kind, SourceState::Failed { cause, next_try }, out);
