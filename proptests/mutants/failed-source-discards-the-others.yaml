fault: >-
  When the list of one source of applications fails, what has been listed of the others is discarded with it, so their
  pods are never recovered.
edits:
  - file: core/src/lifecycle/sources.rs
    find: 'self.lists.set_back(kind, SourceState::Failed { cause: Text::message(cause), next_try });'
    replace: |
      self.lists = Default::default();
      self.lists.set_back(kind, SourceState::Failed { cause: Text::message(cause), next_try });
