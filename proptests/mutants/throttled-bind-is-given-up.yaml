fault: >-
  A pod whose bind the API server has not taken yet loses its room, as soon as anything about it changes.
caught_in: contention
edits:
  - file: core/src/lifecycle/pods/next.rs
    find: '(Binding(_, node, bind), ..) => Binding('
    replace: '(Binding(_, node, bind), ..) if !(matches!(bind, Sent(..)) && self.actions.is_empty()) => Binding('
