fault: >-
  A bind that times out is taken to have failed, though it may have been stored. The pod gives up its room, and is
  scheduled afresh.
edits:
  - file: core/src/lifecycle/binding.rs
    find: (BindOutcome::Refused(cause), None) => {
    replace: (BindOutcome::Refused(cause) | BindOutcome::Unknown(cause), None) => {
