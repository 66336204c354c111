fault: >-
  A bind that times out is taken to have failed, though it may have been stored. The pod gives up its room, and is
  scheduled afresh.
edits:
  - file: core/src/lifecycle/pods/next.rs
    find: 'BindOutcome::Assigned => binding(Assigned)?,'
    replace: |
      BindOutcome::Assigned => binding(Assigned)?,
      BindOutcome::Unknown(why) if earlier.is_none() => this.give_up(why),
